package schema

import (
	"reflect"
	"strings"
	"testing"
)

func TestArgument(t *testing.T) {
	type accepted map[string]any
	for _, c := range []struct {
		column   Column
		accepted accepted
		refused  []string
	}{
		{Column{DataType: "tinyint"}, accepted{"-128": int64(-128), "127": int64(127)}, []string{"-129", "129", "1.0", "1 OR 1"}},
		{Column{DataType: "mediumint", Unsigned: true}, accepted{"16777215": uint64(1<<24 - 1)}, []string{"16777216", "-1"}},
		{Column{DataType: "bigint", Unsigned: true}, accepted{"18446744073709551615": uint64(1<<64 - 1)}, []string{"18446744073709551616"}},
		{Column{DataType: "bit", Precision: 3}, accepted{"7": uint64(7)}, []string{"8"}},
		{Column{DataType: "year"}, accepted{"0": int64(0), "2155": int64(2155)}, []string{"27", "2156"}},
		{Column{DataType: "decimal", Precision: 4, Scale: 2}, accepted{"-99.99": "-99.99", "1.500": "1.500", "0": "0"}, []string{"100", "1.005", "1e1", "-"}},
		{Column{DataType: "decimal", Precision: 2, Scale: 2, Unsigned: true}, accepted{"0.25": "0.25"}, []string{"-0.25", "1.00"}},
		{Column{DataType: "float"}, accepted{"0.1": float64(float32(0.1))}, []string{"1e39", "NaN", "0x1p2"}},
		{Column{DataType: "double", Unsigned: true}, accepted{"1e+300": 1e300}, []string{"-1", "Inf"}},
		{Column{DataType: "varchar", Length: 2}, accepted{"": "", "😀é": "😀é"}, []string{"abc", "\xff"}},
		{Column{DataType: "enum", Labels: []string{"on", "?"}}, accepted{"on": "on", "😀": "😀"}, []string{"ON", "1", "on,on"}},
		{Column{DataType: "set", Labels: []string{"a", "b"}}, accepted{"": "", "a,b": "a,b"}, []string{"a,c", "a,"}},
		{Column{DataType: "varbinary", Length: 2}, accepted{"": []byte{}, "AP8=": []byte{0, 255}}, []string{"AAAA", "!"}},
		{Column{DataType: "date"}, accepted{"0000-00-00": "0000-00-00"}, []string{"2027-13-01", "2027-01-32", "2027-1-2"}},
		{Column{DataType: "datetime", Scale: 1}, accepted{"2027-01-02 23:59:59.5": "2027-01-02 23:59:59.5"},
			[]string{"2027-01-02 24:00:00", "2027-01-02 00:60:00", "2027-01-02 00:00:60", "2027-01-02 00:00:00.55"}},
		{Column{DataType: "timestamp", Scale: 3},
			accepted{"2027-01-02T03:04:05.120Z": "2027-01-02 03:04:05.120", "0000-00-00T00:00:00.000Z": "0000-00-00 00:00:00.000"},
			[]string{"1969-12-31T23:59:59Z", "2027-02-30T00:00:00Z", "2027-01-02 03:04:05"}},
		{Column{DataType: "time"}, accepted{"-838:59:59": "-838:59:59", "99:00:00": "99:00:00"}, []string{"839:00:00", "00:60:00", "00:00:00.5"}},
		{Column{DataType: "json"}, accepted{`{"a":1}`: `{"a":1}`}, []string{"{", "\"\xff\""}},
	} {
		c.column.Name, c.column.Type = "size", TypeOf(c.column.DataType)
		for text, want := range c.accepted {
			if got, err := c.column.Argument([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s %q: got %#v, %v", c.column.DataType, text, got, err)
			}
		}
		for _, text := range c.refused {
			if _, err := c.column.Argument([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), "column size takes ") {
				t.Errorf("%s %q: got %v", c.column.DataType, text, err)
			}
		}
	}
}
