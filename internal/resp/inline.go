package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const spaces = " \t\r\n"

// isHTTP knows a request line, and the header that every browser sends.
func isHTTP(line []byte) bool {
	const host = "host:"
	line = bytes.TrimRight(line, spaces)
	return bytes.HasSuffix(line, []byte(" HTTP/1.1")) || bytes.HasSuffix(line, []byte(" HTTP/1.0")) ||
		bytes.EqualFold(line[:min(len(line), len(host))], []byte(host))
}

// eachWord visits the words of an inline request with their quotes on, and reports whether those are balanced.
func eachWord(line []byte, visit func(word []byte)) bool {
	for {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			return true
		}
		end := wordEnd(line)
		if end < 0 {
			return false
		}
		visit(line[:end:end])
		line = line[end:]
	}
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// escapes reports whether text begins with an escape. Within single quotes there is only \'.
func escapes(text []byte, quote byte) bool {
	return len(text) > 1 && text[0] == '\\' && (quote == '"' || text[1] == quote)
}

// wordEnd takes a line that ends with a newline. It returns -1 if a quote is not closed, or text follows it.
func wordEnd(line []byte) int {
	quote := line[0]
	if !isQuote(quote) {
		return bytes.IndexAny(line, spaces)
	}
	for i := 1; i < len(line)-1; i++ {
		switch {
		case escapes(line[i:], quote):
			i++
		case line[i] == quote && strings.IndexByte(spaces, line[i+1]) >= 0:
			return i + 1
		case line[i] == quote:
			return -1
		}
	}
	return -1
}

// unquote works in place.
func unquote(word []byte) []byte {
	quote := word[0]
	if !isQuote(quote) {
		return word
	}
	text := word[:0]
	for rest := word[1 : len(word)-1]; len(rest) > 0; {
		c, size := rest[0], 1
		if escapes(rest, quote) {
			c, size = unescape(rest)
		}
		text, rest = append(text, c), rest[size:]
	}
	return text
}

func unescape(escape []byte) (c byte, size int) {
	if len(escape) >= 4 && escape[1] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], escape[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", escape[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return escape[1], 2
}
