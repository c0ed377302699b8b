package schema

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/go-faster/jx"
)

// Parse indexes an object that was rendered in this shape, without copying it.
// It reports false if the object has other fields or is malformed.
func (s *Shape) Parse(arena *Arena, object []byte) (Row, bool) {
	row, ok := s.ParsePrefix(arena, object)
	return row, ok && len(row.JSON) == len(object)
}

// ParsePrefix is Parse for an object that other text may follow.
func (s *Shape) ParsePrefix(arena *Arena, object []byte) (Row, bool) {
	ends := arena.takeEnds(len(s.Fields))
	at := 0
	for i := range s.leads {
		lead := s.leads[i].text
		value := at + len(lead)
		if value >= len(object) || string(object[at:value]) != lead {
			return Row{}, false
		}
		size := plainSize(object[value:])
		if size == 0 {
			if size = valueSize(object[value:]); size == 0 {
				return Row{}, false
			}
		}
		at = value + size
		ends[i] = uint32(at)
	}
	closer := "}"
	if len(s.labels) == 0 {
		closer = "{}"
	}
	if !bytes.HasPrefix(object[at:], []byte(closer)) {
		return Row{}, false
	}
	end := at + len(closer)
	return Row{Shape: s, JSON: object[:end:end], ends: ends}, true
}

// plainSize returns the size of the value that text starts with, if that is a positive integer
// or a string of ASCII with no escape, as most are. Otherwise, and near the text's end, it returns 0.
func plainSize(text []byte) int {
	switch first := text[0]; {
	case first == '"':
		for at := 1; at+8 <= len(text); at += 8 {
			if found := special(binary.LittleEndian.Uint64(text[at:])); found != 0 {
				if at += bits.TrailingZeros64(found) / 8; text[at] == '"' {
					return at + 1
				}
				break
			}
		}
	case '1' <= first && first <= '9':
		for at, c := range text {
			if c == ',' {
				return at
			} else if c < '0' || c > '9' {
				break
			}
		}
	}
	return 0
}

// valueSize returns the size of the JSON value that text starts with, or 0 if it starts with none.
func valueSize(text []byte) int {
	decoder := jx.GetDecoder()
	defer jx.PutDecoder(decoder)
	decoder.ResetBytes(text)
	if raw, err := decoder.Raw(); err == nil && text[0] > ' ' {
		return len(raw)
	}
	return 0
}
