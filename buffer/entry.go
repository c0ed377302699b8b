package buffer

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/cachesync/cachesync/internal/write"
)

// entry is one acknowledged write.
type entry struct {
	write.Change
	sequence uint64
	offset   uint64 // the bytes of all entries before it, so that any stretch is measured by subtraction
	accepted time.Time
	receipt  write.Receipt // zero if the request had no ID
	answer   int64
}

var errDamaged = errors.New("the buffer holds a damaged write")

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func appendCells(dst []byte, cells []write.Cell) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(cells)))
	for _, cell := range cells {
		if dst = appendText(dst, cell.Column); cell.Null {
			dst = append(dst, 0)
		} else {
			dst = appendText(append(dst, 1), cell.Text)
		}
	}
	return dst
}

// encode leaves out the sequence number, which is in the record's key.
func (e *entry) encode(dst []byte) []byte {
	for _, n := range []uint64{e.offset, uint64(e.accepted.UnixMilli()), uint64(e.Kind), uint64(e.answer)} {
		dst = binary.AppendUvarint(dst, n)
	}
	receipt := ""
	if e.receipt != (write.Receipt{}) {
		receipt = string(e.receipt[:])
	}
	for _, text := range []string{receipt, e.Cache, e.Key, e.Table.DB, e.Table.Name} {
		dst = appendText(dst, text)
	}
	return appendCells(appendCells(dst, e.Where), e.Cells)
}

// decoder reads zeros once it has failed.
type decoder struct {
	bytes  []byte
	copied string // of bytes; every text is a part of it
	at     int
	failed bool
}

func newDecoder(encoded []byte) decoder { return decoder{bytes: encoded, copied: string(encoded)} }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.bytes[d.at:])
	if d.failed = d.failed || size <= 0; d.failed {
		return 0
	}
	d.at += size
	return n
}

// count reads the number of things that follow, each of a byte or more.
func (d *decoder) count() int {
	n := d.number()
	if d.failed = d.failed || n > uint64(len(d.bytes)-d.at); d.failed {
		return 0
	}
	return int(n)
}

func (d *decoder) text() string {
	size := d.count()
	d.at += size
	return d.copied[d.at-size : d.at]
}

func (d *decoder) cells() []write.Cell {
	cells := make([]write.Cell, d.count())
	for i := range cells {
		cells[i].Column = d.text()
		if cells[i].Null = d.number() == 0; !cells[i].Null {
			cells[i].Text = d.text()
		}
	}
	return cells
}

// entry reads the rest as an entry.
func (d *decoder) entry(sequence uint64) (*entry, error) {
	e := &entry{sequence: sequence}
	e.offset, e.accepted, e.Kind, e.answer = d.number(), time.UnixMilli(int64(d.number())), write.Kind(d.number()), int64(d.number())
	copy(e.receipt[:], d.text())
	e.Cache, e.Key, e.Table.DB, e.Table.Name = d.text(), d.text(), d.text(), d.text()
	e.Where, e.Cells = d.cells(), d.cells()
	if d.failed || d.at != len(d.bytes) || e.Kind.String() == "" || len(e.Where) == 0 || e.Kind == write.Add && len(e.Cells) != 1 {
		return nil, errDamaged
	}
	return e, nil
}
