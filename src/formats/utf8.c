#include "formats/utf8.h"

size_t tr_utf8_decode(const char *text, uint32_t *character)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *character = bytes[0] < 0x80 ? bytes[0] : TR_UTF8_INVALID;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 1;

    const size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    const bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    if (value < least[length] || value > 0x10ffff || is_surrogate)
        return 1;
    *character = value;
    return length;
}

size_t tr_utf8_encode(uint32_t character, char *bytes)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    const unsigned tail =
        (unsigned)((character >= 0x80) + (character >= 0x800) + (character >= 0x10000));
    bytes[0] = (char)(leads[tail] | character >> 6 * tail);
    for (unsigned i = 1; i <= tail; i++)
        bytes[i] = (char)(0x80 | (character >> 6 * (tail - i) & 0x3f));
    return tail + 1;
}

bool tr_utf8_is_valid(const char *text)
{
    uint32_t character = 0;
    while (*text && character != TR_UTF8_INVALID)
        text += tr_utf8_decode(text, &character);
    return character != TR_UTF8_INVALID;
}
