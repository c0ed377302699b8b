package warm

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// place is where a pass over a cache's keys stands. It holds row values, so it must not be logged.
type place struct {
	Ranges int64        `json:"ranges"` // that came before it
	Rows   int64        `json:"rows"`
	Rest   source.Range `json:"rest,omitzero"` // of the table that is being walked
}

// cutter cuts a cache's keys into ranges.
type cutter interface {
	// cut returns the keys of up to limit rows from a place on, and moves its Rows and Rest
	// past them. Only at the end does it pass no row. Places must come in order.
	cut(ctx context.Context, at *place, limit int) (batch, error)
}

// walker cuts tables by primary key.
type walker struct {
	walk    func(context.Context, *source.Binding, source.Range, string, int) (source.Chunk, error)
	binding *source.Binding
	where   string
}

func (w *walker) cut(ctx context.Context, at *place, limit int) (batch, error) {
	tables := w.binding.Tables
	from := slices.IndexFunc(tables, func(t *schema.Table) bool { return t.Name == at.Rest.Table })
	for _, table := range tables[max(from, 0):] {
		if table.Name != at.Rest.Table {
			at.Rest = source.Range{Table: table.Name}
		}
		var chunk source.Chunk
		err := persist(ctx, func() (err error) {
			chunk, err = w.walk(ctx, w.binding, at.Rest, w.where, limit)
			return err
		})
		if err != nil || chunk.Rows > 0 {
			at.Rows, at.Rest.After = at.Rows+int64(chunk.Rows), chunk.Last
			return batch{chunk.Keys, chunk.Fields}, err
		}
	}
	return batch{}, nil
}

// spool keeps a list of keys in a temporary file. So a list of any length takes no
// memory, and its query does not stay open, holding up DDL, for as long as the run.
type spool struct {
	file    *os.File
	decoder *gob.Decoder

	withFields    bool
	written, read int64
}

type spooled struct {
	Key    string
	Fields []string
}

// newSpool returns the keys that list adds.
func newSpool(withFields bool, list func(add func(key string, fields []string) error) error) (*spool, error) {
	file, err := os.CreateTemp("", "cachesync-warm-")
	if err != nil {
		return nil, fmt.Errorf("keep the list of keys: %w; set TMPDIR to a directory that can be written", err)
	}
	_ = os.Remove(file.Name()) // it lasts while it is open, and no crash leaves it behind
	s, writer := &spool{file: file, withFields: withFields}, bufio.NewWriter(file)
	encoder := gob.NewEncoder(writer)
	err = list(func(key string, fields []string) error {
		if s.written++; !withFields {
			fields = nil
		}
		return encoder.Encode(spooled{key, fields})
	})
	if err == nil {
		err = writer.Flush()
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.decoder = gob.NewDecoder(file)
	return s, nil
}

func (s *spool) cut(_ context.Context, at *place, limit int) (b batch, err error) {
	for ; s.read < s.written && len(b.Keys) < limit; s.read++ {
		var entry spooled
		if err := s.decoder.Decode(&entry); err != nil {
			return batch{}, err
		}
		if s.read >= at.Rows {
			if b.Keys = append(b.Keys, entry.Key); s.withFields {
				b.Fields = append(b.Fields, entry.Fields)
			}
		}
	}
	at.Rows += int64(len(b.Keys))
	return b, nil
}
