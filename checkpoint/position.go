// Package checkpoint holds positions in the binlog and in the stream, and their
// order. Its subpackages store them.
package checkpoint

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a point in one server's binlog.
type Position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

// ParsePosition reads FILE:OFFSET.
func ParsePosition(text string) (Position, error) {
	file, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	offset, err := strconv.ParseUint(digits, 10, 64)
	position := Position{File: file, Offset: offset}
	if err != nil || position.sequence() == 0 {
		return Position{}, fmt.Errorf("%q is not a binlog position: write FILE:OFFSET, such as binlog.000042:157", text)
	}
	return position, nil
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// sequence is the file's number. Names do not sort: binlog.1000000 follows binlog.999999.
func (p Position) sequence() uint64 {
	n, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 64)
	return n
}

// Compare orders two positions of one server.
func (p Position) Compare(other Position) int { return p.Place(0).Compare(other.Place(0)) }

// Place returns the place in a term that follows everything committed before p.
func (p Position) Place(term uint64) Place {
	return Place{Term: term, File: p.sequence(), Offset: p.Offset}
}

// Place orders everything in the stream. Two captures of one server give a change
// the same place, so whatever is at or below a place already applied is a replay.
type Place struct {
	Term    uint64 `json:"term"`
	File    uint64 `json:"file"`
	Offset  uint64 `json:"offset"`            // where the transaction starts, or its XA COMMIT
	Ordinal uint64 `json:"ordinal,omitempty"` // within the transaction; 0 is the boundary before it
}

// Compare orders two places.
func (p Place) Compare(other Place) int {
	switch {
	case p.Term != other.Term:
		return cmp.Compare(p.Term, other.Term)
	case p.File != other.File:
		return cmp.Compare(p.File, other.File)
	case p.Offset != other.Offset:
		return cmp.Compare(p.Offset, other.Offset)
	}
	return cmp.Compare(p.Ordinal, other.Ordinal)
}

// After reports whether p comes later than other.
func (p Place) After(other Place) bool { return p.Compare(other) > 0 }
