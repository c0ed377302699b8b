package pipeline

import (
	"bytes"
	"math/bits"

	"github.com/cachesync/cachesync/checkpoint"
)

// placeText writes and reads places as term.file.offset.ordinal, in hexadecimal. Neighbours
// mostly differ in the ordinal alone, so it remembers the text of the rest.
type placeText struct {
	transaction checkpoint.Place // with no ordinal
	head        []byte           // its text, up to the last dot
}

func (t *placeText) append(dst []byte, place checkpoint.Place) []byte {
	ordinal := place.Ordinal
	if place.Ordinal = 0; place != t.transaction || t.head == nil {
		t.transaction, t.head = place, t.head[:0]
		for _, part := range [...]uint64{place.Term, place.File, place.Offset} {
			t.head = append(appendHex(t.head, part), '.')
		}
	}
	return appendHex(append(dst, t.head...), ordinal)
}

func (t *placeText) parse(text []byte, place *checkpoint.Place) (ok bool) {
	if t.head == nil || !bytes.HasPrefix(text, t.head) {
		var read checkpoint.Place
		rest := text
		for _, part := range [...]*uint64{&read.Term, &read.File, &read.Offset} {
			digits, after, dotted := bytes.Cut(rest, []byte{'.'})
			if *part, ok = parseHex(digits); !ok || !dotted {
				return false
			}
			rest = after
		}
		t.transaction, t.head = read, append(t.head[:0], text[:len(text)-len(rest)]...)
	}
	*place = t.transaction
	place.Ordinal, ok = parseHex(text[len(t.head):])
	return ok
}

// strconv would take a fifth of the time that a record does.

func appendHex(dst []byte, n uint64) []byte {
	for shift := (bits.Len64(n|1) - 1) &^ 3; shift >= 0; shift -= 4 {
		dst = append(dst, "0123456789abcdef"[n>>shift&15])
	}
	return dst
}

func parseHex(digits []byte) (n uint64, ok bool) {
	for _, digit := range digits {
		if hexDigits[digit] == 0 {
			return 0, false
		}
		n = n<<4 | uint64(hexDigits[digit]-1)
	}
	return n, 0 < len(digits) && len(digits) <= 16
}

// hexDigits has one more than each digit's value.
var hexDigits = [256]byte{'0': 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 'a': 11, 12, 13, 14, 15, 16}
