package source

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cachesync/cachesync/schema"
)

// field is a field of a query cache's key.
//
// A change invalidates the key that its row renders. Any other spelling that finds the same rows,
// such as 1.5 for 1.50 or BOB for bob, would be a key that no change ever reaches. So such a
// spelling either is no key at all, or is compared exactly, and finds none of those rows.
type field struct {
	columns     []schema.Column // it holds what any of them does; they agree in type and scale
	placeholder string

	// echo, if set, selects an argument as the columns would hold it.
	echo      string
	echoASCII bool // even ASCII may come back changed
}

func newField(name string, givers []giver, server Server) (*field, error) {
	first, f := givers[0], &field{}
	for _, g := range givers {
		switch {
		case g.Type == schema.Float || g.Type == schema.JSON:
			return nil, unusable("use a column of another type", "{%s} comes from %s, whose values cannot be matched exactly", name, g.origin)
		case g.Type != first.Type || g.Scale != first.Scale:
			return nil, unusable("CAST one of them in a lookup", "{%s} comes from %s and from %s, which differ in type or scale and so render other keys", name, first.origin, g.origin)
		}
		f.columns = append(f.columns, g.Column)
	}
	if i := slices.IndexFunc(f.columns, func(c schema.Column) bool { return c.DataType == "year" }); i >= 0 {
		f.columns = f.columns[i : i+1] // a YEAR would take 27 for 2027
	}
	f.placeholder = new(widest(first.Type, first.Scale)).Placeholder()
	const text = "CONVERT(? USING utf8mb4)"
	otherCharset := func(g giver) bool { return g.Charset != "" && g.Charset != first.Charset }
	switch {
	case first.Type != schema.Text:
	case slices.Contains([]string{"uuid", "inet4", "inet6"}, first.DataType):
		f.echo, f.echoASCII = "SELECT CAST(? AS "+first.DataType+")", true
	case first.Charset != "" && first.Charset != "utf8mb4" && !slices.ContainsFunc(givers, otherCharset):
		// Only in the column's own character set can its index be used.
		converted := "CONVERT(" + text + " USING " + schema.Quote(first.Charset) + ")"
		f.placeholder, f.echo = "CAST("+converted+" AS BINARY)", "SELECT "+converted
	case server.MariaDB:
		f.placeholder = "(" + text + " COLLATE utf8mb4_nopad_bin)"
	default:
		f.placeholder = "(" + text + " COLLATE utf8mb4_0900_bin)"
	}
	return f, nil
}

// freeField is one that no column gives. Every change sweeps its keys, so it may have any spelling.
func freeField(kind schema.Type) *field {
	return &field{columns: []schema.Column{widest(kind, 0)}, placeholder: "?"}
}

// argument returns nil for text that no row would render.
func (f *field) argument(ctx context.Context, source *Source, text string) (argument any, err error) {
	kind, scale := f.columns[0].Type, f.columns[0].Scale
	if scaleOf(kind, text) != scale || kind == schema.Time && text[0] == '-' && strings.Trim(text, "-0:.") == "" {
		return nil, nil
	}
	for _, column := range f.columns {
		if accepted, refusal := argumentOf(column, text); refusal == nil {
			argument = accepted
			break
		}
	}
	if argument == nil || f.echo == "" || !f.echoASCII && utf8.RuneCountInString(text) == len(text) {
		return argument, nil
	}
	var echoed sql.NullString
	err = source.Query(ctx, f.echo, []any{argument}, func(rows *sql.Rows) error { return rows.Scan(&echoed) })
	if !echoed.Valid || echoed.String != text {
		return nil, err
	}
	return argument, err
}
