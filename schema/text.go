package schema

import "github.com/go-faster/jx"

// AppendString appends UTF-8 text as a JSON string.
func AppendString(dst, text []byte) []byte {
	w := jx.Writer{Buf: dst}
	w.ByteStr(text)
	return w.Buf
}
