package schema

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Append appends a row's key. columns[i] is the index in row of field i. If one
// of them is NULL the row has no key, and Append returns dst as it was and false.
// It allocates nothing when dst has room.
//
// A negative index stands for any value, and gives a *. The result is then a pattern for MatchKey.
func (t *Template) Append(dst []byte, row Row, columns []int) ([]byte, bool) {
	start := len(dst)
	dst = append(dst, t.prefix...)
	for i := range t.parts {
		if columns[i] < 0 {
			dst = append(append(dst, '*'), t.parts[i].suffix...)
			continue
		}
		value, kind := row.Value(columns[i]), row.Shape.Fields[columns[i]].Type
		field := len(dst)
		if value[0] == 'n' {
			return dst[:start], false
		}
		if text, escaped := unquote(value, kind); escaped {
			dst = appendUnescaped(dst, text)
		} else {
			dst = append(dst, text...)
		}
		dst = t.parts[i].finish(dst, field, kind)
	}
	return dst, true
}

// finish turns the field's text, which is dst[start:], into what a key holds, and
// adds the fixed text after it. Each step appends its result and moves it down.
func (p *part) finish(dst []byte, start int, kind Type) []byte {
	replace := func(grown []byte) { dst = slices.Delete(grown, start, len(dst)) }
	switch {
	case kind == Binary:
		decoded, err := base64.StdEncoding.AppendDecode(dst, dst[start:])
		if err != nil {
			return append(dst, '?') // not hex, so no row has this key
		}
		replace(decoded)
		if !p.md5 {
			replace(hex.AppendEncode(dst, dst[start:]))
		}
	case p.lower:
		replace(appendLower(dst, dst[start:]))
	case p.separator != "" && isFreeText(kind):
		replace(appendPercentEncoded(dst, dst[start:], p.separator))
	}
	if p.md5 {
		sum := md5.Sum(dst[start:])
		dst = hex.AppendEncode(dst[:start], sum[:])
	}
	return append(dst, p.suffix...)
}

// isFreeText reports whether a value of the type can hold any character.
func isFreeText(kind Type) bool { return kind == Text || kind == JSON }

func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, unicode.ToLower(r)), text[size:]
	}
	return dst
}

func appendPercentEncoded(dst, text []byte, separator string) []byte {
	for len(text) > 0 {
		switch {
		case text[0] == '%':
			dst, text = appendPercent(dst, "%"), text[1:]
		case len(text) >= len(separator) && string(text[:len(separator)]) == separator:
			dst, text = appendPercent(dst, separator), text[len(separator):]
		default:
			dst, text = append(dst, text[0]), text[1:]
		}
	}
	return dst
}

func appendPercent(dst []byte, character string) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(character) {
		dst = append(dst, '%', digits[character[i]>>4], digits[character[i]&15])
	}
	return dst
}
