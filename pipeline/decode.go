package pipeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/go-faster/jx"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/schema"
)

// errNotOurs says that a record was not written by cachesync, or is damaged. Skipping it
// is safe: if it was a change, the next one shows the gap.
var errNotOurs = errors.New("the record is not one of cachesync's")

// decoder reads Kafka records back into changes. A before image shares its record's
// bytes, and nothing else does. It serves one goroutine.
type decoder struct {
	arena  schema.Arena
	shapes map[string]*schema.Shape // by table and types; the names are checked against each row
	id     []byte                   // the last that was looked up
	shape  *schema.Shape            // what it gave
	place  placeText
	table  []byte // how the last envelope's source began, to the end of fileLabel
	tail   int    // how far from the envelope's end that was
}

func (d *decoder) decode(record broker.Record) (c cdc.Change, err error) {
	var meta, scope []byte
	body := record.Value
	for _, header := range record.Headers {
		switch header.Key {
		case metaHeader:
			meta = header.Value
		case bodyHeader:
			body = header.Value
		case scopeHeader:
			scope = header.Value
		}
	}
	word := func() (next []byte) {
		next, meta, _ = bytes.Cut(meta, []byte{' '})
		return next
	}
	if version := word(); len(version) != 1 || version[0] != recordVersion {
		if n, _ := strconv.Atoi(string(version)); n > recordVersion-'0' {
			return c, fmt.Errorf("a Kafka record of format version %d: %w", n, checkpoint.ErrNewerFormat)
		}
		return c, errNotOurs
	}
	kind := word()
	if len(kind) != 1 || !d.place.parse(word(), &c.Place) || !d.place.parse(word(), &c.Follows) {
		return c, errNotOurs
	}
	if scope != nil {
		c.Scope = new(cdc.Scope)
		err = checkpoint.Decode(scope, c.Scope)
	}
	ok := false
	switch c.Kind = cdc.Kind(kind[0]); c.Kind {
	case cdc.Mark:
		c.Mark, err = decodeMark(body)
		ok = true
	case cdc.Resync:
		ok = c.Scope != nil
	case cdc.Row, cdc.Partial, cdc.Oversize, cdc.Notice:
		ok = d.images(&c, body, word(), word())
	}
	if !errors.Is(err, checkpoint.ErrNewerFormat) && (err != nil || !ok) {
		err = errNotOurs
	}
	return c, err
}

type decodedMark struct {
	document string
	mark     checkpoint.Checkpoint
}

// lastMark spares the other partitions the decoding of a mark, which costs more than that of a row.
var lastMark atomic.Pointer[decodedMark]

func decodeMark(document []byte) (*checkpoint.Checkpoint, error) {
	last := lastMark.Load()
	if last == nil || last.document != string(document) {
		last = &decodedMark{document: string(document)}
		if err := checkpoint.Decode(document, &last.mark); err != nil {
			return nil, err
		}
		lastMark.Store(last)
	}
	return &last.mark, nil
}

// sourceAt finds the envelope's source, which is its last object: a quote inside a name is escaped.
// It returns -1 if there is none after from.
func sourceAt(envelope []byte, from int) int {
	found := -1
	for at := max(from, 0); ; at++ {
		brace := bytes.IndexByte(envelope[at:], '{') // far quicker than bytes.LastIndex
		if brace < 0 {
			return found
		}
		if at += brace; bytes.HasSuffix(envelope[:at], []byte(sourceLabel)) && bytes.HasPrefix(envelope[at:], []byte(`{"db":`)) {
			found = at - len(sourceLabel)
		}
	}
}

// images reads an envelope's rows. Only cachesync's own spelling of an envelope is understood.
func (d *decoder) images(c *cdc.Change, envelope, beforeTypes, afterTypes []byte) bool {
	source := sourceAt(envelope, len(envelope)-d.tail)
	if source < 0 {
		if source = sourceAt(envelope, 0); source < 0 {
			return false
		}
	}
	d.tail = len(envelope) - source
	if named := envelope[source+len(sourceLabel):]; len(d.table) == 0 || !bytes.HasPrefix(named, d.table) {
		end := bytes.Index(named, []byte(fileLabel))
		if end < 0 {
			return false
		}
		d.table = append(d.table[:0], named[:end+len(fileLabel)]...)
	}
	table := d.table[:len(d.table)-len(fileLabel)]
	rest, ok := envelope[:source], true
	image := func(label string, types []byte) (row schema.Row) {
		var labelled bool
		if rest, labelled = bytes.CutPrefix(rest, []byte(label)); !labelled {
			ok = false
		} else if string(types) == "-" {
			rest = bytes.TrimPrefix(rest, null)
		} else {
			row = d.row(table, types, rest)
			rest, ok = rest[len(row.JSON):], ok && row.Exists()
		}
		return row
	}
	c.Before = image(beforeLabel, beforeTypes)
	if c.After = image(afterLabel, afterTypes); c.After.Exists() {
		c.After.JSON = d.arena.Keep(append(d.arena.Room(), c.After.JSON...))
	}
	return ok && len(rest) == 0 && c.Image().Exists()
}

// row reads the object that text starts with.
func (d *decoder) row(table, types, text []byte) schema.Row {
	if rest, sameTable := bytes.CutPrefix(d.id, table); !sameTable || !bytes.Equal(rest, types) {
		d.id = append(append(d.id[:0], table...), types...)
		d.shape = d.shapes[string(d.id)]
	}
	if d.shape != nil {
		if row, ok := d.shape.ParsePrefix(&d.arena, text); ok {
			return row
		}
	}
	if d.shape = learnShape(table, types, text); d.shape == nil {
		return schema.Row{}
	}
	if d.shapes == nil || len(d.shapes) >= rememberedShapes {
		d.shapes = map[string]*schema.Shape{}
	}
	d.shapes[string(d.id)] = d.shape
	row, _ := d.shape.ParsePrefix(&d.arena, text)
	return row
}

func learnShape(table, types, text []byte) *schema.Shape {
	var name struct{ DB, Table string }
	if json.Unmarshal(append(bytes.Clone(table), '}'), &name) != nil {
		return nil
	}
	var fields []schema.Field
	err := jx.DecodeBytes(text).Obj(func(value *jx.Decoder, column string) error {
		if len(fields) == len(types) {
			return errNotOurs
		}
		letter := types[len(fields)]
		fields = append(fields, schema.Field{Name: column, Type: schema.Type(letter | ('a' - 'A')), Primary: letter < 'a'})
		return value.Skip()
	})
	if err != nil || len(fields) != len(types) {
		return nil
	}
	return schema.NewShape(schema.TableName{DB: name.DB, Name: name.Table}, fields)
}
