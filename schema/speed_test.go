package schema

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type selectedValue struct {
	dataType string
	value    any // as the driver gives it
}

func BenchmarkSelection(b *testing.B) {
	const member = `{"id": 100000, "ok": true, "hash": "14ee22eaba297944c96afdbe5b16c65b"}, `
	id := selectedValue{"bigint", int64(100000)}
	for _, w := range []struct {
		name string
		row  []selectedValue
	}{
		{"items", []selectedValue{
			id,
			{"varchar", []byte("SKU-00100000")},
			{"varchar", []byte("The title of item number 100000, in blue")},
			{"decimal", []byte("100000.99")},
			{"int", int64(700)},
			{"enum", []byte("live")},
			{"varchar", []byte(strings.Repeat("note ", 25))},
			{"datetime", []byte("2027-01-02 03:04:05.120000")},
		}},
		{"60-columns", slices.Repeat([]selectedValue{id, {"varchar", []byte("14ee22eaba297944")}}, 30)},
		{"20-KB-json", []selectedValue{id, {"json", []byte("[" + strings.Repeat(member, 320) + "0]")}}},
	} {
		columns := make([]Column, len(w.row))
		for i, v := range w.row {
			columns[i] = Column{Name: fmt.Sprint("column", i), Type: TypeOf(v.dataType), DataType: v.dataType}
		}
		s := NewSelection(TableName{}, columns, nil)
		fields := s.shape.Select(func(Field) bool { return true })
		for _, format := range []string{"json", "hash"} {
			b.Run(w.name+"/"+format, func(b *testing.B) {
				var arena Arena
				b.ReportAllocs()
				for b.Loop() {
					s.writer = arena.Begin(s.shape)
					for i, v := range w.row {
						if err := s.targets[i].(*target).Scan(v.value); err != nil {
							b.Fatal(err)
						}
					}
					if row := s.writer.Finish(); format == "hash" {
						row.Pairs(&arena, fields)
					}
				}
			})
		}
	}
}
