package resp

import (
	"io"
	"strconv"
	"strings"
)

const (
	crlf        = "\r\n"
	longestHead = len("*-9223372036854775808\r\n")
)

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// Writer writes replies. It has a buffer of a fixed size, and only between a reply and the next Flush.
// After a failure it drops everything, and Flush returns the error.
type Writer struct {
	RESP3 bool

	sink   io.Writer
	buffer []byte
	err    error
}

// NewWriter returns a writer of RESP2.
func NewWriter(sink io.Writer) *Writer { return &Writer{sink: sink} }

// Flush sends what has been written.
func (w *Writer) Flush() error {
	if w.buffer != nil {
		w.send(w.buffer)
		bursts.Put((*[burstSize]byte)(w.buffer[:burstSize]))
		w.buffer = nil
	}
	return w.err
}

// Err is the failure that Flush would return.
func (w *Writer) Err() error { return w.err }

func (w *Writer) send(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.sink.Write(data)
	}
}

// reserve makes room for at most burstSize bytes.
func (w *Writer) reserve(size int) {
	switch {
	case cap(w.buffer)-len(w.buffer) >= size:
	case w.buffer == nil:
		w.buffer = bursts.Get().(*[burstSize]byte)[:0]
	default:
		w.send(w.buffer)
		w.buffer = w.buffer[:0]
	}
}

func (w *Writer) head(mark byte, n int64) {
	w.reserve(longestHead)
	w.buffer = append(strconv.AppendInt(append(w.buffer, mark), n, 10), crlf...)
}

func (w *Writer) line(mark byte, text string) {
	text = text[:min(len(text), burstSize-1-len(crlf))]
	w.reserve(1 + len(text) + len(crlf))
	w.buffer = append(append(append(w.buffer, mark), text...), crlf...)
}

// Status writes a word such as OK.
func (w *Writer) Status(word string) { w.line('+', word) }

// Error writes an error. Its code is a word in capitals, such as ERR.
func (w *Writer) Error(code, message string) { w.line('-', code+" "+oneLine.Replace(message)) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.head(':', n) }

// Bulk writes a string of bytes.
func (w *Writer) Bulk(data []byte) {
	w.head('$', int64(len(data)))
	if len(data)+len(crlf) > burstSize {
		w.reserve(burstSize)
		w.send(data)
		data = nil
	}
	w.reserve(len(data) + len(crlf))
	w.buffer = append(append(w.buffer, data...), crlf...)
}

// Text is Bulk for a string.
func (w *Writer) Text(text string) { w.Bulk([]byte(text)) }

// Null writes the absence of a string.
func (w *Writer) Null() {
	if w.RESP3 {
		w.line('_', "")
	} else {
		w.line('$', "-1")
	}
}

// Array begins an array, whose elements are the next replies.
func (w *Writer) Array(elements int) { w.head('*', int64(elements)) }

// Map begins a map, whose names and values are the next replies. In RESP2 it is an array of both.
func (w *Writer) Map(pairs int) {
	if w.RESP3 {
		w.head('%', int64(pairs))
	} else {
		w.Array(2 * pairs)
	}
}

// Set begins a set, whose members are the next replies. In RESP2 it is an array.
func (w *Writer) Set(members int) {
	if w.RESP3 {
		w.head('~', int64(members))
	} else {
		w.Array(members)
	}
}

// Double writes the text of a number. In RESP2 it is a string.
func (w *Writer) Double(text []byte) {
	if w.RESP3 {
		w.line(',', string(text))
	} else {
		w.Bulk(text)
	}
}
