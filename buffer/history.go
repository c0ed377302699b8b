package buffer

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/zeebo/xxh3"
)

// history finds a key's entries in the log as it was at one moment, whatever is trimmed later.
type history struct {
	meta
	digests    *digests
	index, log *pebble.Iterator
}

// history must be closed.
func (b *Buffer) history() (*history, error) {
	index, err := b.store.db.NewIter(&pebble.IterOptions{LowerBound: []byte{keyRecord}, UpperBound: []byte{keyRecord + 1}})
	if err != nil {
		return nil, err
	}
	log, err := index.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: []byte{logRecord}, UpperBound: []byte{logRecord + 1}}})
	if err != nil {
		return nil, errors.Join(err, index.Close())
	}
	return &history{b.snapshot(), b.store.digests, index, log}, nil
}

// close returns any error that ended a search early.
func (h *history) close() error { return errors.Join(h.index.Close(), h.log.Close()) }

// each calls visit with a key's entries after a sequence number, in order, until it returns false.
func (h *history) each(key string, after uint64, visit func(*entry) bool) error {
	hash := xxh3.HashString(key)
	for segment := max(after, h.Trimmed) >> segmentBits; after < h.Last && segment <= h.Last>>segmentBits; segment++ {
		if !h.digests.mayHold(segment, hash) {
			continue
		}
		from := recordKey(keyRecord, segment, hash, after+1)
		for more := h.index.SeekGE(from); more && bytes.HasPrefix(h.index.Key(), from[:len(from)-8]); more = h.index.Next() {
			wanted := recordKey(logRecord, sequenceOf(h.index.Key()))
			if h.log.SeekGE(wanted) && bytes.Equal(h.log.Key(), wanted) { // else it is trimmed or dropped
				if e, err := entryAt(h.log); err != nil || e.Key == key && !visit(e) {
					return err
				}
			}
			if err := h.log.Error(); err != nil {
				return err
			}
		}
		if err := h.index.Error(); err != nil {
			return err
		}
	}
	return nil
}

// unsettled reports whether Redis or MySQL may lack one of a key's writes.
func (h *history) unsettled(key string) (found bool, err error) {
	err = h.each(key, h.Settled, func(*entry) bool { found = true; return false })
	return found, err
}
