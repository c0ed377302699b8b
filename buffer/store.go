package buffer

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/disk"
	"github.com/cachesync/cachesync/internal/write"
)

// The store's records, by their first byte. The version in the first covers them all.
const (
	metaRecord    = 'm' // the meta
	logRecord     = 'l' // sequence: an entry
	keyRecord     = 'k' // segment, hash of a key, sequence: nothing. It finds a key's entries
	receiptRecord = 'o' // generation, receipt: the answer
	parkedRecord  = 'p' // sequence: MySQL's reason, and the entry
	retriedRecord = 'r' // sequence: the receipt and time of a retry, and the entry
)

// Records that are found by hash are grouped by sequence number, so that old ones go by the range.
const (
	segmentBits    = 16
	generationBits = 20 // a receipt is kept for this many writes at least, and twice as many at most
)

// meta is the part of the buffer's state that MySQL does not hold.
type meta struct {
	ID     string `json:"id"`     // names this store in cachesync.buffers
	Name   string `json:"name"`   // of the deployment
	Server string `json:"server"` // the MySQL server that Flushed was read from
	Epoch  uint64 `json:"epoch"`  // of its latest ownership
	Owning bool   `json:"owning"` // it has neither given that up nor lost it

	// Trimmed ≤ Settled ≤ Flushed ≤ Last.
	Trimmed uint64 `json:"trimmed"` // entries up to here are deleted
	Settled uint64 `json:"settled"` // their keys have been deleted from Redis since MySQL took them
	Flushed uint64 `json:"flushed"` // MySQL's sequence number as last seen. Only MySQL's own counts
	Last    uint64 `json:"last"`    // the log may go further than a saved meta says
}

type store struct {
	db      *pebble.DB
	digests *digests
}

func recordKey(kind byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 25), kind)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

func sequenceOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func openStore(dir string, options *pebble.Options, log *slog.Logger) (store, error) {
	options.MemTableSize, options.CacheSize = 8<<20, 32<<20 // Pebble takes the memtables out of the cache
	options.MemTableStopWritesThreshold, options.L0StopWritesThreshold = 4, 64
	options.FlushDelayDeleteRange = 30 * time.Second        // or trimmed entries would stay in the log until a memtable fills
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // nearly every receipt that is looked for is new
	// Where only its manifest is missing, Pebble would begin anew, and delete the rest.
	files, _ := options.FS.List(dir)
	options.ErrorIfNotExists = slices.ContainsFunc(files, func(name string) bool {
		return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".sst")
	})
	db, err := disk.Open(dir, options, log)
	if err != nil {
		return store{}, err
	}
	digests, err := loadDigests(db)
	if err != nil {
		return store{}, errors.Join(fmt.Errorf("open the store %s: %w", dir, err), db.Close())
	}
	return store{db, digests}, nil
}

// recover returns the saved meta, or a new one, with the end of the log and its offset.
func (s store) recover(name string) (m meta, end uint64, err error) {
	encoded, err := s.get(recordKey(metaRecord))
	if err != nil {
		return m, 0, err
	}
	if encoded == nil {
		m = meta{ID: rand.Text(), Name: name}
	} else if err := checkpoint.Decode(encoded, &m); err != nil {
		return m, 0, err
	}
	err = s.iterate(logRecord, 0, math.MaxInt64, func(it *pebble.Iterator) error {
		if !it.Last() {
			return nil
		}
		e, err := entryAt(it)
		if err != nil || encoded == nil {
			return errDamaged
		}
		m.Last, end = max(m.Last, e.sequence), e.offset+uint64(len(it.Value()))
		return nil
	})
	if err == nil && m.Name != name {
		err = fmt.Errorf("it belongs to the deployment named %q: give each name a data_dir of its own", m.Name)
	}
	if err == nil && encoded == nil {
		err = s.save(m, pebble.Sync)
	}
	return m, end, err
}

func (s store) get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

func (s store) save(m meta, how *pebble.WriteOptions) error {
	return s.db.Set(recordKey(metaRecord), checkpoint.Encode(m), how)
}

// iterate gives use the records of a kind whose sequence numbers are in (after, through].
func (s store) iterate(kind byte, after, through uint64, use func(*pebble.Iterator) error) error {
	if after >= through {
		return nil
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: recordKey(kind, after+1), UpperBound: recordKey(kind, through+1)})
	if err != nil {
		return err
	}
	return errors.Join(use(it), it.Close())
}

func entryAt(it *pebble.Iterator) (*entry, error) {
	d := newDecoder(it.Value())
	return d.entry(sequenceOf(it.Key()))
}

// entries returns the first entries in (after, through], and how far they reach: to through unless there are more.
func (s store) entries(after, through uint64, limit int) (entries []*entry, reached uint64, err error) {
	reached = through
	err = s.iterate(logRecord, after, through, func(it *pebble.Iterator) error {
		for size, more := 0, it.First(); more; more = it.Next() {
			if len(entries) == limit || size > maxFlushBytes {
				reached = entries[len(entries)-1].sequence
				break
			}
			e, err := entryAt(it)
			if err != nil {
				return err
			}
			entries, size = append(entries, e), size+len(it.Value())
		}
		return nil
	})
	return entries, reached, err
}

// appendEntry adds an entry's records to a batch. Setting a record in a batch cannot fail.
func (s store) appendEntry(batch *pebble.Batch, e *entry, encoded []byte) {
	segment, hash := e.sequence>>segmentBits, xxh3.HashString(e.Key)
	s.digests.add(segment, hash)
	_ = batch.Set(recordKey(logRecord, e.sequence), encoded, nil)
	_ = batch.Set(recordKey(keyRecord, segment, hash, e.sequence), nil, nil)
	if e.receipt != (write.Receipt{}) {
		appendReceipt(batch, e.sequence, e.receipt, e.answer)
	}
}

func receiptKey(generation uint64, receipt write.Receipt) []byte {
	return append(recordKey(receiptRecord, generation), receipt[:]...)
}

func appendReceipt(batch *pebble.Batch, sequence uint64, receipt write.Receipt, answer int64) {
	_ = batch.Set(receiptKey(sequence>>generationBits, receipt), binary.AppendVarint(nil, answer), nil)
}

// answered returns what the request with a receipt was told, if it was made.
func (s store) answered(receipt write.Receipt, last uint64) (answer int64, found bool, err error) {
	for generation := oldestGeneration(last); generation <= last>>generationBits; generation++ {
		if value, err := s.get(receiptKey(generation, receipt)); value != nil || err != nil {
			answer, _ = binary.Varint(value)
			return answer, err == nil, err
		}
	}
	return 0, false, nil
}

func oldestGeneration(last uint64) uint64 { return max(last>>generationBits, 1) - 1 }

// trim deletes the entries in (after, m.Trimmed], and saves m with them.
func (s store) trim(after uint64, m meta) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	drop := func(kind byte, from, to uint64) {
		if from < to {
			_ = batch.DeleteRange(recordKey(kind, from), recordKey(kind, to), nil)
		}
	}
	drop(logRecord, after+1, m.Trimmed+1)
	drop(keyRecord, after>>segmentBits, m.Trimmed>>segmentBits)
	s.digests.dropBefore(m.Trimmed >> segmentBits)
	drop(receiptRecord, oldestGeneration(after), oldestGeneration(m.Trimmed))
	_ = batch.Set(recordKey(metaRecord), checkpoint.Encode(m), nil)
	return batch.Commit(pebble.NoSync)
}
