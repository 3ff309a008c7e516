#include "tool/common/text.h"

bool tr_text_is_plain(uint32_t character)
{
    const bool is_control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    const bool breaks_or_reorders = (character >= 0x2028 && character <= 0x202e) ||
                                    (character >= 0x2066 && character <= 0x2069);
    return character != TR_UTF8_INVALID && !is_control && !breaks_or_reorders;
}

size_t tr_text_print(const char *text, FILE *stream)
{
    size_t width = 0;
    while (*text) {
        uint32_t character;
        const size_t length = tr_utf8_decode(text, &character);
        const bool plain = tr_text_is_plain(character);
        for (size_t i = 0; stream && i < length; i++)
            fprintf(stream, plain ? "%c" : "\\x%02x", (unsigned char)text[i]);
        width += plain ? 1 : 4 * length;
        text += length;
    }
    return width;
}
