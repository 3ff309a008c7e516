#include "formats/other_format.h"

#include <string.h>

#include "base/error.h"

#define MAGIC(text) text, sizeof(text) - 1
#define READ_WITH(library) "; read it with " library ", and save its arrays as .npy or safetensors"
#define PICKLE "pickled" READ_WITH("the program that wrote it")
#define ZIP                                                                                        \
    "a zip archive, such as a .npz or a pickled PyTorch checkpoint; read it with Python's "        \
    "tailrace.load, or with NumPy or PyTorch"
#define WEB_PAGE "a web page; download the file itself"
#define UTF_16 "text in UTF-16; save an index as UTF-8"

typedef struct format {
    const char *magic;
    size_t magic_bytes;
    const char *words; /* they follow "it seems to be" */
} format;

static const format unsupported[] = {
    {MAGIC("PK\x03\x04"), ZIP},
    {MAGIC("PK\x05\x06"), ZIP},
    {MAGIC("\x1f\x8b"), "compressed with gzip; unpack it with `gunzip`"},
    {MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it with `unzstd`"},
    {MAGIC("\xfd\x37zXZ\0"), "compressed with xz; unpack it with `unxz`"},
    {MAGIC("BZh"), "compressed with bzip2; unpack it with `bunzip2`"},
    {MAGIC("\x04\x22\x4d\x18"), "compressed with LZ4; unpack it with `unlz4`"},
    {MAGIC("\x80\x02"), PICKLE},
    {MAGIC("\x80\x03"), PICKLE},
    {MAGIC("\x80\x04"), PICKLE},
    {MAGIC("\x80\x05"), PICKLE},
    {MAGIC("GGUF"),
     "in the GGUF format; fetch the model's safetensors, or read it with the gguf package"},
    {MAGIC("\x89HDF"), "in the HDF5 format" READ_WITH("h5py")},
    {MAGIC("CDF\x01"), "in the NetCDF format" READ_WITH("netCDF4")},
    {MAGIC("CDF\x02"), "in the NetCDF format" READ_WITH("netCDF4")},
    {MAGIC("CDF\x05"), "in the NetCDF format" READ_WITH("netCDF4")},
    {MAGIC("MATLAB "), "a MATLAB file" READ_WITH("SciPy or h5py")},
    {MAGIC("SIMPLE  ="), "in the FITS format" READ_WITH("Astropy")},
    {MAGIC("PAR1"), "in the Parquet format" READ_WITH("PyArrow")},
    {MAGIC("ARROW1"), "in the Arrow format" READ_WITH("PyArrow")},
    {MAGIC("II*\0"), "a TIFF image" READ_WITH("tifffile")},
    {MAGIC("MM\0*"), "a TIFF image" READ_WITH("tifffile")},
    {MAGIC("\x89PNG"), "a PNG image" READ_WITH("Pillow")},
    {MAGIC("\xff\xd8\xff"), "a JPEG image" READ_WITH("Pillow")},
};

static const format bad[] = {
    {MAGIC("version http"), "a Git LFS pointer (`git lfs pull` fetches the file itself)"},
    {MAGIC("<!DOCTYPE"), WEB_PAGE},
    {MAGIC("<!doctype"), WEB_PAGE},
    {MAGIC("<html"), WEB_PAGE},
    {MAGIC("\xff\xfe"), UTF_16},
    {MAGIC("\xfe\xff"), UTF_16},
};

static const char *find(const format *formats, size_t count, const void *file, size_t bytes)
{
    for (const format *f = formats; f < formats + count; f++) {
        if (bytes >= f->magic_bytes && memcmp(file, f->magic, f->magic_bytes) == 0)
            return f->words;
    }
    return NULL;
}

tailrace_status tr_refuse_other_format(const void *file, size_t bytes, const char *wanted)
{
    const char *sound = find(unsupported, TR_COUNT_OF(unsupported), file, bytes);
    const char *words = sound ? sound : find(bad, TR_COUNT_OF(bad), file, bytes);
    if (!words)
        return TAILRACE_OK;
    return TR_FAIL(sound ? TAILRACE_ERROR_UNSUPPORTED : TAILRACE_ERROR_BAD_FILE,
                   "not %s: it seems to be %s", wanted, words);
}
