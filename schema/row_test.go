package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

var sampleShape = NewShape(TableName{}, []Field{
	{Name: "id", Type: Integer}, {Name: `a "rather" long name`, Type: Text}, {Name: "doc", Type: JSON}, {Name: "n", Type: Text},
})

const sampleObject = `{"id":7,"a \"rather\" long name":"x\ny","doc":"1","n":null}`

func writeRow(arena *Arena, shape *Shape, values ...string) Row {
	w := arena.Begin(shape)
	for _, value := range values {
		w.Next()
		w.Bytes = append(w.Bytes, value...)
	}
	return w.Finish()
}

func TestRowFormats(t *testing.T) {
	var arena Arena
	written := writeRow(&arena, sampleShape, "7", `"x\ny"`, `"1"`, "null")
	parsed, ok := sampleShape.Parse(&arena, []byte(sampleObject))
	if !ok {
		t.Fatal("the sample does not parse")
	}
	all := sampleShape.Select(func(Field) bool { return true })
	for _, row := range []Row{written, parsed} {
		got := fmt.Sprintf("%s %s %q", row.Object(&arena, all), row.Object(&arena, []int{0, 3}), row.Pairs(&arena, all))
		if want := sampleObject + ` {"id":7,"n":null} ["id" "7" "a \"rather\" long name" "x\ny" "doc" "\"1\""]`; got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
	if empty := writeRow(&arena, NewShape(TableName{}, nil)); string(empty.JSON) != "{}" || !empty.Exists() {
		t.Errorf("a row of no fields is %q", empty.JSON)
	}
}

func TestArenaNeverOverwritesARow(t *testing.T) {
	var arena Arena
	var rows []Row
	text := func(i int) string { return `"` + strings.Repeat("x", i*i%(3*arenaSlack)+i%2*(i/499)*arenaBlock) + `"` }
	for i := range 505 {
		arena.Begin(sampleShape) // a row may be abandoned
		rows = append(rows, writeRow(&arena, sampleShape, fmt.Sprint(i), text(i), "[]", "null"))
		_ = append(rows[i/2].JSON, "overrun"...)
	}
	for i, row := range rows {
		if string(row.Value(0)) != fmt.Sprint(i) || string(row.Value(1)) != text(i) || !json.Valid(row.JSON) {
			t.Fatalf("row %d is %.80s", i, row.JSON)
		}
	}
}

func TestParseRefusesOtherObjects(t *testing.T) {
	for _, object := range []string{
		"", "{}", sampleObject + " ", sampleObject[:len(sampleObject)-1],
		strings.Replace(sampleObject, `"id"`, `"ID"`, 1), strings.Replace(sampleObject, ":7", ": 7", 1),
		strings.Replace(sampleObject, "null", "nil", 1), strings.Replace(sampleObject, "null", `null,"more":1`, 1),
	} {
		if _, ok := sampleShape.Parse(new(Arena), []byte(object)); ok {
			t.Errorf("%s was accepted", object)
		}
	}
}

func FuzzShapeParse(f *testing.F) {
	f.Add([]byte(sampleObject))
	f.Add([]byte(`{"id":-1.5e3,"a \"rather\" long name":"\ud83d\ude00\u0000","doc":{"a":[true,{}]},"n":""}`))
	f.Fuzz(func(t *testing.T, object []byte) {
		for at := range object {
			if size := plainSize(object[at:]); size != 0 && size != valueSize(object[at:]) {
				t.Fatalf("%q was taken for a value", object[at:at+size])
			}
		}
		row, ok := sampleShape.Parse(new(Arena), object)
		if !ok {
			return
		}
		if again := row.AppendObject(nil, []int{0, 1, 2, 3}); string(again) != string(object) || !json.Valid(object) {
			t.Fatalf("%q was accepted, and gives %q", object, again)
		}
		for i := range sampleShape.Fields {
			if !json.Valid(row.Value(i)) || row.IsNull(i) != (string(row.Value(i)) == "null") || len(row.Text(i)) > 3*len(row.Value(i)) {
				t.Fatalf("field %d of %q is %q", i, object, row.Value(i))
			}
		}
	})
}

func TestRowsWithJSONNullShareAShape(t *testing.T) {
	var arena Arena
	shape := NewShape(TableName{}, []Field{{Name: "a", Type: JSON}, {Name: "b", Type: JSON}})
	write := func(document string) Row {
		w := arena.Begin(shape)
		w.Next()
		w.Bytes = append(w.Bytes, document...)
		w.EndDocument()
		w.Next()
		w.Bytes = append(w.Bytes, "null"...)
		return w.Finish()
	}
	row := write("null")
	if got := fmt.Sprintf("%s %s", row.JSON, row.Pairs(&arena, []int{0, 1})); got != `{"a":null,"b":null} [a null]` {
		t.Errorf("got %s", got)
	}
	if write("null").Shape != row.Shape || write(`{"a":null}`).Shape != shape || shape.Fields[0].Type != JSON {
		t.Error("the rows have the wrong shapes")
	}
}
