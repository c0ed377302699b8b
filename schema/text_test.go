package schema

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestAppendString(t *testing.T) {
	for text, want := range map[string]string{
		"":                     `""`,
		"<a> & /\x7f\u2028é😀":  "\"<a> & /\x7f\u2028é😀\"",
		"\"\\\b\t\n\v\f\r\x1f": `"\"\\\b\t\n\u000b\f\r\u001f"`,
		"a\xed\xa0\x80b\xff":   "\"a\ufffd\ufffd\ufffdb\ufffd\"",
	} {
		if got := AppendString(nil, []byte(text)); string(got) != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

// Text is scanned a word at a time, so every byte is tried at every place.
func TestAppendStringReadsBack(t *testing.T) {
	for size := 1; size <= 25; size++ {
		for at := range size {
			for b := range 256 {
				text := bytes.Repeat([]byte{'a'}, size)
				text[at] = byte(b)
				quoted := AppendString(nil, text)
				var got string
				if err := json.Unmarshal(quoted, &got); err != nil || !utf8.Valid(quoted) || got != strings.ToValidUTF8(string(text), "\ufffd") {
					t.Fatalf("%q gave %q, which reads as %q: %v", text, quoted, got, err)
				}
			}
		}
	}
}

func TestAppendFloatAgreesWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		double, single := rapid.Float64().Draw(t, "double"), rapid.Float32().Draw(t, "single")
		if double == 0 || single == 0 {
			return
		}
		got, _ := AppendFloat([]byte("["), double, 64)
		got, _ = AppendFloat(append(got, ','), float64(single), 32)
		if want, _ := json.Marshal([]any{double, single}); string(got)+"]" != string(want) {
			t.Fatalf("got %s], want %s", got, want)
		}
	})
	for _, f := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		if _, ok := AppendFloat(nil, f, 64); ok {
			t.Errorf("%v was rendered", f)
		}
	}
}
