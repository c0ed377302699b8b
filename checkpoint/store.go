package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrSuperseded says that another capture has begun a newer term.
var ErrSuperseded = errors.New("another capture has begun a newer term")

// Log is the durable list of entries behind a Store. An entry may vanish once a
// later one has its key.
type Log interface {
	// Append returns when the entry is durable.
	Append(ctx context.Context, key string, entry []byte) error
	// Read passes on, in order, the entries that it has not passed on before.
	Read(ctx context.Context, each func(entry []byte) error) error
}

// entry is the stored form: the beginning of a term, or progress within one.
type entry struct {
	Term       *Term       `json:"term,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
}

// Record is a term and the last checkpoint that was saved in it.
type Record struct {
	Term       *Term
	Checkpoint Checkpoint
}

// Store keeps the terms and their checkpoints. It serves one goroutine at a time.
//
// Several captures may append to one log. A term counts only if its parent was
// the newest term when it was appended, which makes Begin a compare-and-set.
type Store struct {
	log     Log
	history []Record
}

// NewStore returns the store that a log holds.
func NewStore(log Log) *Store { return &Store{log: log} }

// History returns every term, oldest first.
func (s *Store) History(ctx context.Context) ([]Record, error) {
	if err := s.log.Read(ctx, s.fold); err != nil {
		return nil, fmt.Errorf("read the checkpoint: %w", err)
	}
	return s.history, nil
}

// Latest returns the newest term, or a zero Record if there is none.
func (s *Store) Latest(ctx context.Context) (Record, error) {
	_, err := s.History(ctx)
	return s.latest(), err
}

func (s *Store) latest() Record {
	if len(s.history) == 0 {
		return Record{}
	}
	return s.history[len(s.history)-1]
}

func (s *Store) fold(data []byte) error {
	var e entry
	if err := Decode(data, &e); err != nil {
		return err
	}
	latest := s.latest()
	switch {
	case e.Term != nil && (latest.Term == nil || e.Term.Parent == latest.Term.Number):
		s.history = append(s.history, Record{Term: e.Term, Checkpoint: e.Term.Start})
	case e.Checkpoint != nil && latest.Term != nil && e.Checkpoint.Term == latest.Term.Number:
		// A replaced capture may save an older checkpoint late. Resuming there only replays.
		s.history[len(s.history)-1].Checkpoint = *e.Checkpoint
	}
	return nil
}

// Begin stores a new term, or returns ErrSuperseded if its parent is no longer the newest.
func (s *Store) Begin(ctx context.Context, term *Term) error {
	stored := Encode(entry{Term: term})
	if err := s.log.Append(ctx, fmt.Sprintf("%020d/begin/%d", term.Number, term.Began.UnixMicro()), stored); err != nil {
		return fmt.Errorf("store the new term: %w", err)
	}
	latest, err := s.Latest(ctx)
	if err == nil && string(Encode(entry{Term: latest.Term})) != string(stored) {
		return ErrSuperseded
	}
	return err
}

// Save stores a checkpoint. Everything before it must be durable downstream.
func (s *Store) Save(ctx context.Context, at Checkpoint) error {
	if err := s.log.Append(ctx, fmt.Sprintf("%020d/checkpoint", at.Term), Encode(entry{Checkpoint: &at})); err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	return nil
}

// Version is the version of the JSON documents that cachesync stores: in the
// checkpoint store, in marks, and in Redis.
const Version = 1

// ErrNewerFormat says that stored data needs a newer cachesync.
var ErrNewerFormat = errors.New("it was stored by a newer cachesync: upgrade this program")

type versioned[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Encode returns a stored document. T must hold nothing that JSON cannot.
func Encode[T any](data T) []byte {
	encoded, _ := json.Marshal(versioned[T]{Version: Version, Data: data})
	return encoded
}

// Decode reads a stored document.
func Decode[T any](encoded []byte, data *T) error {
	document := versioned[*T]{Data: data}
	err := json.Unmarshal(encoded, &document)
	switch {
	case document.Version > Version:
		return fmt.Errorf("format version %d: %w", document.Version, ErrNewerFormat)
	case err != nil || document.Version == 0:
		return errors.New("the stored data is damaged, or is not cachesync's")
	}
	return nil
}
