package schema

import (
	"testing"
	"time"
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
