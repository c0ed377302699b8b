package display

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTableAlignsAndEscapes(t *testing.T) {
	var out strings.Builder
	Table(&out, []string{"a\tb\n", "é", ""}, []string{"\x1b[2J\xff", "\u009b\u202e", "z"})
	want := `a\tb\n       é` + "\n" + `\x1b[2J\xff  \u009b\u202e  z` + "\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func FuzzNothingActsOnTheTerminal(f *testing.F) {
	for _, seed := range []string{"", "plain é 😀", "\x00\x1b]0;title\a", "\x7f\u0085\u009b\u2028\u2066", "\xc2\xff\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if safe := Text(text); strings.ContainsFunc(safe, acts) || !utf8.ValidString(safe) {
			t.Errorf("Text(%q) = %q", text, safe)
		}
		encoded, _ := json.Marshal(text)
		var before, after string
		safe := JSON(encoded)
		if json.Unmarshal(encoded, &before) != nil || json.Unmarshal(safe, &after) != nil || before != after || strings.ContainsFunc(string(safe), acts) {
			t.Errorf("JSON(%q) = %q", encoded, safe)
		}
	})
}
