package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/schema"
)

var origin = &cdc.Origin{Position: checkpoint.Position{File: "binlog.000001", Offset: 200}, GTID: "g:7", ServerID: 3, Time: time.UnixMilli(5000)}

func encodeOne(c cdc.Change) broker.Record {
	var e encoder
	e.begin(time.UnixMilli(6000))
	var key []byte
	if c.Image().Exists() {
		c.Origin, key = origin, appendKey(nil, c.Image())
	}
	return e.encode(&c, key, c.Follows)
}

// Records of version 1 must be read by every later release, and their values by anyone.
func TestRecordVersion1(t *testing.T) {
	got := encodeOne(cdc.Change{Kind: cdc.Row, Place: place(10, 200), Follows: place(10, 100), Before: user(1, `"a"`), After: user(1, "null"), Row: 2})
	want := broker.Record{
		Key: []byte(`{"db":"shop","table":"users","pk":{"id":1}}`),
		Value: []byte(`{"before":{"id":1,"email":"a"},"after":{"id":1,"email":null},"source":{"db":"shop","table":"users",` +
			`"file":"binlog.000001","pos":200,"row":2,"gtid":"g:7","server_id":3,"ts_ms":5000},"op":"u","ts_ms":6000}`),
		Headers: []broker.Header{{Key: "cachesync", Value: []byte("1 r a.1.c8.0 a.1.64.0 Is Is")}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %s %s %s\nwant %s %s %s", got.Key, got.Value, got.Headers, want.Key, want.Value, want.Headers)
	}
	want.Headers[0].Value[0] = '2'
	if _, err := new(decoder).decode(want); !errors.Is(err, checkpoint.ErrNewerFormat) {
		t.Errorf("a newer version gave %v", err)
	}
}

func samples() []cdc.Change {
	// Names and values that look like the envelope's own text.
	odd := schema.NewShape(schema.TableName{DB: `a","table":"b`, Name: `,"file":,"source":{"db":`}, []schema.Field{{Name: "source", Type: schema.JSON}, {Name: `"`, Type: schema.Binary}})
	oddRow, _ := odd.Parse(new(schema.Arena), []byte(`{"source":{"x":1,"source":{"db":"x","file":1}},"\"":"AA=="}`))
	renamed, _ := schema.NewShape(usersTable, []schema.Field{usersShape.Fields[0], {Name: "mail", Type: schema.Text}}).Parse(new(schema.Arena), []byte(`{"id":1,"mail":"a"}`))
	scope := &cdc.Scope{Caches: []string{"user"}, Reason: "why"}
	return []cdc.Change{
		{Kind: cdc.Row, After: user(1, `"a"`)},
		{Kind: cdc.Row, After: renamed},
		{Kind: cdc.Row, Before: user(1, `"a"`)},
		{Kind: cdc.Row, Before: oddRow, After: oddRow},
		{Kind: cdc.Partial, Before: onlyID(1), After: user(1, "null")},
		{Kind: cdc.Oversize, After: onlyID(1)},
		{Kind: cdc.Notice, Before: onlyID(1), Scope: scope},
		{Kind: cdc.Resync, Scope: scope},
		{Kind: cdc.Mark, Mark: &checkpoint.Checkpoint{Term: 10, GTID: "g:1-7"}},
	}
}

func TestRecordsReadBack(t *testing.T) {
	var d decoder
	for _, want := range samples() {
		want.Place, want.Follows = checkpoint.Place{Term: 1 << 41, File: 2, Offset: 1 << 33, Ordinal: 1<<64 - 1}, place(1, 5)
		record := encodeOne(want)
		if got, err := d.decode(record); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s %s\ngave %+v, %v\nwant %+v", record.Value, record.Headers, got, err, want)
		}
		if isRow := want.Kind == cdc.Row || want.Kind == cdc.Partial; isRow != (record.Value != nil) {
			t.Errorf("a record of kind %c has the value %q", want.Kind, record.Value)
		}
	}
}

func TestAPlannedChangeOutlivesItsRecord(t *testing.T) {
	p := inTerm(termOf(1, byID, byEmail))
	record := encodeOne(cdc.Change{Kind: cdc.Row, Place: place(1, 200), Before: user(1, `"a"`), After: user(1, `"b"`)})
	c, err := new(decoder).decode(record)
	if err != nil {
		t.Fatal(err)
	}
	p.add(&c)
	clear(record.Value)
	if got, want := describe(p.take()), `-mail:a mail:b=[id 1 email b] user:1={"id":1,"email":"b"}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPlacesReadBackWhateverCameBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	part := func() uint64 { return [...]uint64{0, 1, 0x10, 0x11, 1<<64 - 1}[random.IntN(5)] }
	var writer, reader placeText
	for range 10_000 {
		want, got := checkpoint.Place{Term: part() & 1, File: part() & 1, Offset: part(), Ordinal: part()}, checkpoint.Place{}
		text := writer.append(nil, want)
		if plain := fmt.Sprintf("%x.%x.%x.%x", want.Term, want.File, want.Offset, want.Ordinal); string(text) != plain {
			t.Fatalf("%s was written as %s", plain, text)
		}
		if cut := text[:random.IntN(bytes.LastIndexByte(text, '.')+2)]; reader.parse(cut, &got) {
			t.Fatalf("%q was taken for a place", cut)
		}
		if !reader.parse(text, &got) || got != want {
			t.Fatalf("%s was read as %+v", text, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range samples() {
		record := encodeOne(c)
		f.Add(record.Headers[0].Value, record.Value, record.Headers[len(record.Headers)-1].Value)
	}
	f.Fuzz(func(t *testing.T, meta, value, scope []byte) {
		record := broker.Record{Value: value, Headers: []broker.Header{{Key: metaHeader, Value: meta}}}
		if len(value) == 0 {
			record.Headers = append(record.Headers, broker.Header{Key: scopeHeader, Value: scope}, broker.Header{Key: bodyHeader, Value: scope})
		}
		c, err := new(decoder).decode(record)
		if err != nil {
			return
		}
		inTerm(termOf(1, byID, byEmail, page)).add(&c)
		if again, err := new(decoder).decode(encodeOne(c)); err != nil || string(again.Image().JSON) != string(c.Image().JSON) {
			t.Errorf("%+v came back as %+v, %v", c, again, err)
		}
	})
}
