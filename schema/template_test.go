package schema

import (
	"slices"
	"strings"
	"testing"
)

func typedKeys(t testing.TB, text string, escape bool, types string) *Keys {
	t.Helper()
	template, err := ParseTemplate(text, escape)
	if err != nil {
		t.Fatal(err)
	}
	return template.Typed([]Type(types))
}

// keyRow returns a row whose fields have these texts, and their indexes.
func keyRow(types []Type, texts []string) (Row, []int) {
	fields := make([]Field, len(types))
	for i, kind := range types {
		fields[i] = Field{Name: "c", Type: kind}
	}
	shape := NewShape(TableName{}, fields)
	w := new(Arena).Begin(shape)
	for i, text := range texts {
		w.Next()
		if kind := types[i]; kind == Integer || kind == Float || kind == JSON {
			w.Bytes = append(w.Bytes, text...)
		} else {
			w.Bytes = AppendString(w.Bytes, []byte(text))
		}
	}
	return w.Finish(), shape.Select(func(Field) bool { return true })
}

func TestTemplateParts(t *testing.T) {
	template := typedKeys(t, "{{{ tenant }}}:user:{id}", true, "ii").Template()
	if template.Prefix() != "{" || !slices.Equal(template.Fields(), []string{"tenant", "id"}) {
		t.Errorf("prefix %q, fields %q", template.Prefix(), template.Fields())
	}
}

func TestTemplateRefusals(t *testing.T) {
	for _, c := range []struct {
		text   string
		escape bool
		types  string
		want   string
	}{
		{"", false, "", "no fixed prefix"},
		{"{id}:user", false, "", "no fixed prefix"},
		{"user:{id", false, "", "write {{"},
		{"user:{a{b}", false, "", "write {{"},
		{"user:id}", false, "", "write }}"},
		{"user:{}", false, "", "no column in them"},
		{"user:{id|upper}", false, "", "{id|lower}"},
		{"user:{id|md5|lower}", false, "", "{id|lower|md5}"},
		{"user:\xff", false, "", "UTF-8"},
		{strings.Repeat("k", 1025), false, "", "at most 1024 bytes"},
		{"user:{email|lower}", true, "", "format: opaque"},
		{"user:{email|md5}", true, "", "format: opaque"},
		{"k:{a}{b}", true, "", `put ":" straight after {a}`},
		{"k:{a}0{b}", true, "", `put ":" straight after {a}`},
		{"k:{a}.{b}", true, "nn", `put ":" straight after {a}`},
		{"k:{a}.{b}", true, "wn", `put ":" straight after {a}`},
		{"k:{a}e{b}", true, "ff", `put ":" straight after {a}`},
		{"k:{a}ab{b}", true, "bb", `put ":" straight after {a}`},
		{"k:{z}:{a}%{b}", true, "iss", `put ":" straight after {a}`},
	} {
		template, err := ParseTemplate(c.text, c.escape)
		if err == nil {
			err = template.Typed([]Type(c.types)).Check()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestTemplateRendering(t *testing.T) {
	for _, c := range []struct {
		text   string
		escape bool
		types  string
		fields []string
		want   string
	}{
		{"user:{id}", true, "i", []string{"-7"}, "user:-7"},
		{"{{{a}}}:{b}", true, "ss", []string{"x}:", "y}"}, "{x%7D:}:y}"},
		{"k:{a}:{b}", true, "ss", []string{"5%:\"/", "5%:\n"}, "k:5%25%3A\"/:5%:\n"},
		{"k:{a}→x{b}:end", true, "ss", []string{"a→é", ":end"}, "k:a%E2%86%92é→x:end:end"},
		{"k:{a}:{b}", true, "wi", []string{"2027-01-02 03:04:05.120", "1"}, "k:2027-01-02 03:04:05.120:1"},
		{"k:{a}-{b}", true, "ii", []string{"-1", "-2"}, "k:-1--2"},
		{"k:{a}:{b}", true, "bb", []string{"AKv/", ""}, "k:00abff:"},
		{"k:{a}:{b}", false, "ss", []string{"5%:", "y"}, "k:5%::y"},
		{"k:{a|lower}", false, "s", []string{"ÉMILE@Example.com"}, "k:émile@example.com"},
		{"k:{a|md5}", false, "s", []string{"abc"}, "k:900150983cd24fb0d6963f7d28e17f72"},
		{"k:{a|lower|md5}", false, "s", []string{"ABC"}, "k:900150983cd24fb0d6963f7d28e17f72"},
		{"k:{a|md5}", false, "b", []string{"YWJj"}, "k:900150983cd24fb0d6963f7d28e17f72"},
		{"settings", false, "", nil, "settings"},
	} {
		keys := typedKeys(t, c.text, c.escape, c.types)
		row, columns := keyRow(keys.types, c.fields)
		got, ok := keys.Template().Append([]byte("before "), row, columns)
		if !ok || string(got) != "before "+c.want || keys.Format(c.fields...) != c.want || !keys.Owns(c.want) {
			t.Errorf("%s: appended %q, formatted %q, owned %v; want %q", c.text, got, keys.Format(c.fields...), keys.Owns(c.want), c.want)
		}
	}
}

func TestTemplateGivesNoKeyForNull(t *testing.T) {
	keys := typedKeys(t, "k:{a}:{b}", true, "si")
	row, columns := keyRow(keys.types, []string{"null", "null"})
	if got, ok := keys.Template().Append([]byte("before"), row, columns); ok || string(got) != "before" {
		t.Errorf("got %q, %v", got, ok)
	}
}

func TestKeysAllocateLittle(t *testing.T) {
	keys := typedKeys(t, "k:{a}:{b}:{c}:{d}", true, "sibf")
	row, columns := keyRow(keys.types, []string{"a:b", "42", "AKv/", "1.5"})
	room := make([]byte, 0, 128)
	user := typedKeys(t, "user:{id}", true, "i")
	for name, c := range map[string]struct {
		call func()
		most float64
	}{
		"Append": {func() { keys.Template().Append(room, row, columns) }, 0},
		"Owns":   {func() { keys.Owns("k:a%3Ab:42:00abff:1.5") }, 0},
		"Parse":  {func() { user.Parse("user:42") }, 1},
	} {
		if got := testing.AllocsPerRun(100, c.call); got > c.most {
			t.Errorf("%s allocates %v times", name, got)
		}
	}
}

func BenchmarkKeys(b *testing.B) {
	keys := typedKeys(b, "user:{id}", true, "i")
	row, columns := keyRow(keys.types, []string{"1234567"})
	room := make([]byte, 0, 64)
	b.Run("Append", func(b *testing.B) {
		for b.Loop() {
			keys.Template().Append(room, row, columns)
		}
	})
	b.Run("Parse", func(b *testing.B) {
		for b.Loop() {
			keys.Parse("user:1234567")
		}
	})
}
