package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// volatileTTL is what the ttl of a query that calls NOW() must be under. It is the default, so such a ttl was chosen.
const volatileTTL = 24 * time.Hour

// queryLoader runs a cache's query, once for each key.
type queryLoader struct {
	source    *Source
	format    config.Format
	keys      *schema.Keys
	fields    []*field
	statement string
	takes     []int // the field for each of its parameters
}

func (d *dependencies) bindQuery(ctx context.Context, b *Binding, template *schema.Template) error {
	const subject = "the query"
	query, err := parseQuery(subject, d.def.Query)
	if err != nil {
		return err
	}
	l := &queryLoader{source: d.source, format: d.def.Format}
	if l.fields, err = d.bindFields(ctx, query); err != nil {
		return err
	}
	for _, f := range l.fields {
		b.KeyTypes, b.KeyScales = append(b.KeyTypes, f.columns[0].Type), append(b.KeyScales, f.columns[0].Scale)
	}
	l.keys = template.Typed(b.KeyTypes)
	if err := l.keys.Check(); err != nil {
		return badKey(err)
	}
	var samples []any
	for _, p := range query.Parameters {
		i := sqltext.Index(d.fields, p.Name)
		if i < 0 {
			return unusable(suggest(p.Name, d.fields, "correct it, or add it to the key"), "the query takes :%s, which is not a field of the key", p.Name)
		}
		l.takes, samples = append(l.takes, i), append(samples, sampleOf(b.KeyTypes[i]))
	}
	l.statement = query.SQL(func(p sqltext.Parameter) string { return l.fields[sqltext.Index(d.fields, p.Name)].placeholder })
	columns, err := d.source.probe(ctx, subject, l.statement, samples)
	if err != nil {
		return err
	}
	if err := checkScore(l.format, columns); err != nil {
		return err
	}
	traced, err := d.source.trace(ctx, subject, l.statement, d.all)
	if err != nil {
		return err
	}
	if b.Volatile = traced.volatile; b.Volatile != "" && (d.def.TTL == 0 || d.def.TTL >= volatileTTL) {
		return unusable("give the cache a ttl under a day, which then bounds how old a result can be",
			"the query uses %s, so its result can change while no table does", b.Volatile)
	}
	b.Keys, b.Shape, b.query = l.keys, schema.NewSelection(schema.TableName{}, columns, nil).Shape(), l
	return nil
}

func (d *dependencies) bindFields(ctx context.Context, query *sqltext.Query) ([]*field, error) {
	server, err := d.source.Server(ctx)
	if err != nil {
		return nil, err
	}
	fields := make([]*field, len(d.fields))
	for i, name := range d.fields {
		isCount := func(p sqltext.Parameter) bool { return p.Count && sqltext.Index(d.fields, p.Name) == i }
		hasInteger := func(t *schema.Table) bool {
			return t.Index(name) >= 0 && t.Columns[t.Index(name)].Type == schema.Integer
		}
		switch {
		case len(d.givers[i]) > 0:
			if fields[i], err = newField(name, d.givers[i], server); err != nil {
				return nil, err
			}
		case slices.ContainsFunc(query.Parameters, isCount), slices.ContainsFunc(d.all, hasInteger):
			fields[i] = freeField(schema.Integer)
		default:
			fields[i] = freeField(schema.Text)
		}
	}
	return fields, nil
}

func checkScore(format config.Format, columns []schema.Column) error {
	if format != config.ZSet || len(columns) > 1 && slices.Contains([]schema.Type{schema.Integer, schema.Decimal, schema.Float}, columns[1].Type) {
		return nil
	}
	return unusable("select a member and then a number; for a time, UNIX_TIMESTAMP(column)", "a zset's score is the query's second column, and that is no number")
}

// load fails as a whole only for what is no key's own fault.
func (l *queryLoader) load(ctx context.Context, keys []string) ([]schema.Value, error) {
	values := make([]schema.Value, len(keys))
	done := make(map[string]int, len(keys))
	var arena schema.Arena
	for i, key := range keys {
		if first, again := done[key]; again {
			values[i] = values[first]
			continue
		}
		done[key] = i
		var err error
		switch values[i], err = l.loadKey(ctx, key, &arena); {
		case isOwnFault(err):
			values[i].Err = fmt.Errorf("the cache's query has no result for this key: %w", withoutValues(err))
		case isOutdated(err), serverCode(err) == codeInvalidView:
			return nil, changed("a table of the query", withoutValues(err).Error())
		case err != nil:
			return nil, fmt.Errorf("run the cache's query: %w", withoutValues(err))
		}
	}
	return values, nil
}

func (l *queryLoader) loadKey(ctx context.Context, key string, arena *schema.Arena) (none schema.Value, err error) {
	texts, owned := l.keys.Parse(key)
	if !owned {
		return none, nil
	}
	values := make([]any, len(texts))
	for i, text := range texts {
		if values[i], err = l.fields[i].argument(ctx, l.source, text); values[i] == nil || err != nil {
			return none, err
		}
	}
	// A field that stands in the key twice must be the same both times.
	for i, name := range l.keys.Template().Fields() {
		if texts[i] != texts[sqltext.Index(l.keys.Template().Fields(), name)] {
			return none, nil
		}
	}
	args := make([]any, len(l.takes))
	for i, field := range l.takes {
		args[i] = values[field]
	}
	r := result{format: l.format}
	if err := l.source.selectRows(ctx, l.statement, args, arena, r.add); err != nil {
		return none, err
	}
	return r.value(), nil
}
