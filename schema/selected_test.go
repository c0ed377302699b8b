package schema

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"
)

// What a server gives for each type is tested beside the binlog's, in cdc/internal/rows.
func TestSelectedValueOfAnotherTypeIsRefused(t *testing.T) {
	for _, c := range []struct {
		dataType string
		value    any
	}{
		{"int", []byte("seven")}, {"int", 1.5}, {"tinyint", true}, {"bit", []byte("nine bytes")}, {"varchar", int64(7)},
		{"double", []byte("1.5")}, {"json", []byte(`{"a"`)}, {"json", []byte("")}, {"timestamp", []byte("2027-01-02")}, {"datetime", time.Time{}},
	} {
		column := Column{Type: TypeOf(c.dataType), DataType: c.dataType}
		if got, ok := column.appendSelected(nil, c.value); ok {
			t.Errorf("%v as %s gave %s", c.value, c.dataType, got)
		}
	}
}

func FuzzCompact(f *testing.F) {
	f.Add([]byte(`{"a": [1, "", "eight by", "a \"quote\" and a \\"], "é and more than a word": "\u001f 😀"}`))
	f.Add([]byte(`"cut short\`))
	f.Fuzz(func(t *testing.T, text []byte) {
		got := appendCompact(nil, text)
		var want bytes.Buffer
		if json.Compact(&want, text) == nil && utf8.Valid(text) && !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("got %s, want %s", got, &want)
		}
	})
}
