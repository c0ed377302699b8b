package rows

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"

	"github.com/cachesync/cachesync/schema"
)

// A charset converts text to UTF-8. It reports false if the text has a character
// that the server has no Unicode for, or might convert in another way.
type charset interface {
	appendUTF8(dst, text []byte) ([]byte, bool)
}

// unmapped marks a byte that stands for no character.
const unmapped = utf8.RuneError

// singleByte holds the character for each byte.
type singleByte [256]rune

func unknown() *singleByte {
	return (*singleByte)(slices.Repeat([]rune{unmapped}, len(singleByte{})))
}

func ascii() *singleByte {
	set := unknown()
	for b := range rune(utf8.RuneSelf) {
		set[b] = b
	}
	return set
}

func like(standard *charmap.Charmap) *singleByte {
	var set singleByte
	for b := range set {
		set[b] = standard.DecodeByte(byte(b))
	}
	return &set
}

// with gives characters to the bytes from first on. A question mark stands for none.
func (s *singleByte) with(first byte, characters string) *singleByte {
	for i, c := range []rune(characters) {
		if c == '?' {
			c = unmapped
		}
		s[int(first)+i] = c
	}
	return s
}

func (s *singleByte) without(bytes ...byte) *singleByte {
	for _, b := range bytes {
		s[b] = unmapped
	}
	return s
}

// withControls makes 0x80 to 0x9f the control characters of those numbers.
func (s *singleByte) withControls() *singleByte {
	for c := rune(0x80); c <= 0x9f; c++ {
		s[c] = c
	}
	return s
}

func (s *singleByte) appendUTF8(dst, text []byte) ([]byte, bool) {
	for _, b := range text {
		if s[b] == unmapped {
			return dst, false
		}
		dst = utf8.AppendRune(dst, s[b])
	}
	return dst, true
}

// wide is ucs2, utf16, utf16le or utf32.
type wide struct {
	unit         uint64 // bytes
	pairs        bool   // two surrogates make one character
	littleEndian bool
}

func (w wide) appendUTF8(dst, text []byte) ([]byte, bool) {
	for r := (reader{data: text}); r.more(); {
		c := w.next(&r)
		if w.pairs && utf16.IsSurrogate(c) {
			if c = utf16.DecodeRune(c, w.next(&r)); c == utf8.RuneError {
				return dst, false
			}
		}
		if r.failed || !utf8.ValidRune(c) {
			return dst, false
		}
		dst = utf8.AppendRune(dst, c)
	}
	return dst, true
}

func (w wide) next(r *reader) rune {
	if w.littleEndian {
		return rune(r.fixed(w.unit))
	}
	return rune(schema.BigEndian(r.take(w.unit)))
}

// codes is a range of characters, each as its bytes read big-endian.
type codes struct{ first, last uint64 }

// multiByte is an East Asian extension of ASCII. x/text has the web's version of
// each, so the codes on which a server's version differs are listed and refused.
type multiByte struct {
	decoder *encoding.Decoder
	sizeOf  func(text []byte) int // of the first character, which is not ASCII
	differs []codes
}

func newMultiByte(standard encoding.Encoding, sizeOf func([]byte) int, differs []codes) *multiByte {
	return &multiByte{decoder: standard.NewDecoder(), sizeOf: sizeOf, differs: differs}
}

func (m *multiByte) appendUTF8(dst, text []byte) ([]byte, bool) {
	for len(text) > 0 {
		if text[0] < utf8.RuneSelf {
			dst, text = append(dst, text[0]), text[1:]
			continue
		}
		size := m.sizeOf(text)
		if size > len(text) {
			return dst, false
		}
		code := schema.BigEndian(text[:size])
		if slices.ContainsFunc(m.differs, func(c codes) bool { return c.first <= code && code <= c.last }) {
			return dst, false
		}
		dst = slices.Grow(dst, utf8.UTFMax)
		room := dst[len(dst):cap(dst)]
		n, _, err := m.decoder.Transform(room, text[:size], true)
		if c, length := utf8.DecodeRune(room[:n]); err != nil || c == utf8.RuneError || length != n {
			return dst, false
		}
		dst, text = dst[:len(dst)+n], text[size:]
	}
	return dst, true
}

func doubleByteSize([]byte) int { return 2 }

func shiftJISSize(text []byte) int {
	if 0xa1 <= text[0] && text[0] <= 0xdf { // half-width katakana
		return 1
	}
	return 2
}

func eucJPSize(text []byte) int {
	if text[0] == 0x8f {
		return 3
	}
	return 2
}

func gb18030Size(text []byte) int {
	if len(text) > 1 && '0' <= text[1] && text[1] <= '9' {
		return 4
	}
	return 2
}
