package pipeline

import (
	"crypto/sha512"
	"fmt"
	"testing"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/schema"
)

// updates returns changes to rows of about 200 bytes, 100 to a transaction.
func updates(count int) []cdc.Change {
	fields := []schema.Field{{Name: "id", Type: schema.Integer, Primary: true}}
	for _, name := range []string{"sku", "title", "price", "stock", "status", "note", "updated_at"} {
		fields = append(fields, schema.Field{Name: name, Type: schema.Text})
	}
	shape, arena := schema.NewShape(schema.TableName{DB: "shop", Name: "items"}, fields), new(schema.Arena)
	changes := make([]cdc.Change, count)
	for i := range changes {
		noise := sha512.Sum512(fmt.Append(nil, i))
		row := func(stock int) schema.Row {
			const format = `{"id":%d,"sku":"SKU-%08[1]d","title":"Item %x","price":"%d.50","stock":%[3]d,"status":"live","note":"Note %[4]x","updated_at":"2027-01-02 03:04:05.120000"}`
			row, _ := shape.Parse(arena, fmt.Appendf(nil, format, 100_000+i, noise[:14], stock, noise[14:48]))
			return row
		}
		at := checkpoint.Place{Term: 1 << 41, File: 2, Offset: 1<<26 + uint64(i/100)<<15, Ordinal: 1<<33 + 2*uint64(i%100)}
		changes[i] = cdc.Change{Kind: cdc.Row, Place: at, Before: row(i % 1000), After: row(i%1000 + 1), Origin: origin, Row: i % 100}
	}
	return changes
}

func BenchmarkPublish(b *testing.B) {
	changes, o := updates(4000), newOutlets(8)
	for b.Loop() {
		o.add(changes)
		for i := range o.all {
			o.all[i].parcels[0].batch()
			o.all[i].empty()
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(changes)), "ns/change")
}

func BenchmarkDecode(b *testing.B) {
	var records []broker.Record
	for _, c := range updates(500) {
		records = append(records, encodeOne(c))
	}
	var d decoder
	for b.Loop() {
		for _, record := range records {
			if _, err := d.decode(record); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/change")
}
