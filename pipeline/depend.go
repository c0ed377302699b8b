package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

const (
	// lookupTimeout is the longest that a batch waits for its lookups.
	lookupTimeout = 5 * time.Second
	// lookupRest is how long one that was too slow is not tried again. Sweeps stand in for it, and the stream flows.
	lookupRest = 30 * time.Second
)

// link leads from rows of one shape to a cache's keys, by one of its dependencies.
type link struct {
	*plan
	dependency *config.Dependency
	columns    []int  // the row's field for each of the key's, or for each that the lookup takes; -1 if it has none
	vague      string // if one is -1, the reason for a sweep
}

// question is a lookup that has yet to run, for the distinct values of a batch's rows.
type question struct {
	link
	source.Changed
	asked map[string]bool
	op    sink.Op
}

func (p *Planner) linksOf(shape *schema.Shape) []link {
	links, known := p.links[shape]
	if known {
		return links
	}
	for _, cache := range p.watch.Caches(shape.Table) {
		for i := range cache.DependsOn {
			if dependency := &cache.DependsOn[i]; dependency.Table.Match(shape.Table, p.term.FoldCase) {
				links = append(links, newLink(p.planOf(cache), dependency, shape))
			}
		}
	}
	if len(p.links) >= rememberedShapes {
		clear(p.links)
	}
	p.links[shape] = links
	return links
}

func newLink(plan *plan, dependency *config.Dependency, shape *schema.Shape) link {
	l := link{plan: plan, dependency: dependency}
	if dependency.Lookup != "" {
		for _, name := range dependency.Columns() {
			l.columns = append(l.columns, shape.Index(name))
		}
	} else {
		for _, field := range plan.template.Fields() {
			name, _ := dependency.Gives(field)
			l.columns = append(l.columns, shape.Index(name))
		}
	}
	if slices.Contains(l.columns, -1) {
		l.vague = "a change to " + shape.Table.String() + " does not give the whole key"
	}
	return l
}

// sweep raises a cause for the keys that fit a pattern. A long one is cut short, which only widens it.
func (p *Planner) sweep(l link, pattern []byte, reason string) {
	const longest = 256
	if len(pattern) > longest {
		pattern = append(bytes.ToValidUTF8(pattern[:longest], nil), '*')
	}
	p.raise(Cause{Cache: l.cache, Reason: reason, only: sink.Patterns{string(pattern): 0}})
}

// addDependent plans a change for the caches that have depends_on. One row is never enough to make their values.
func (p *Planner) addDependent(c *cdc.Change) {
	for _, row := range [...]schema.Row{c.Before, c.After} {
		if !row.Exists() {
			continue
		}
		for _, l := range p.linksOf(row.Shape) {
			switch op := (sink.Op{Place: c.Place, Reload: l.cache.Rewrites()}); {
			case !c.Scope.Covers(l.cache.Name):
			case l.dependency.Lookup != "" && l.vague != "":
				p.raise(Cause{Cache: l.cache, Reason: l.vague})
			case l.dependency.Lookup != "":
				p.ask(l, row, op)
			default:
				if key, keyed := l.template.Append(p.arena.Room(), row, l.columns); keyed && l.vague != "" {
					p.sweep(l, key, l.vague)
				} else if keyed {
					p.put(l.plan, p.arena.Keep(key), op)
				}
			}
		}
	}
}

func (p *Planner) ask(l link, row schema.Row, op sink.Op) {
	types, texts := make([]schema.Type, len(l.columns)), make([][]byte, len(l.columns))
	var id []byte
	for n, i := range l.columns {
		types[n], id = row.Shape.Fields[i].Type, append(append(id, row.Value(i)...), ',')
		if !row.IsNull(i) {
			texts[n] = append([]byte{}, row.Text(i)...)
		}
	}
	i := slices.IndexFunc(p.questions, func(q *question) bool { return q.dependency == l.dependency && slices.Equal(q.Types, types) })
	if i < 0 {
		i, p.questions = len(p.questions), append(p.questions, &question{link: l, Changed: source.Changed{Types: types}, asked: map[string]bool{}})
	}
	q := p.questions[i]
	if q.op = op; !q.asked[string(id)] {
		q.asked[string(id)], q.Rows = true, append(q.Rows, texts)
	}
}

// finder runs a planner's lookups. Changes reach a planner only once MySQL shows them, so a
// lookup never sees less than its change. Why it may see more is told at source's bindLookups.
type finder struct {
	source  *source.Source
	resting map[string]time.Time // by a lookup's text: when it is next tried
}

// answer plans the keys that the pending lookups find, and raises a cause for each that fails. It reports whether there were any to run.
func (f *finder) answer(ctx context.Context, p *Planner) bool {
	if len(p.questions) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, q := range p.questions {
		if err := f.lookUp(ctx, p, q); err != nil {
			p.raise(Cause{Cache: q.cache, Reason: fmt.Sprintf("the lookup for %s gave no keys: %v", q.dependency.Table, err)})
		}
	}
	p.questions = nil
	return true
}

var errSlowLookup = fmt.Errorf("it took over %v; check that it can use an index", lookupTimeout)

func (f *finder) lookUp(ctx context.Context, p *Planner, q *question) error {
	statement := q.dependency.Lookup
	if ctx.Err() != nil {
		return errors.New("another took all the time")
	} else if time.Now().Before(f.resting[statement]) {
		return errSlowLookup
	}
	err := f.source.LookUp(ctx, statement, q.template, q.Changed, func(key []byte, whole bool) {
		if whole {
			p.put(q.plan, p.arena.Keep(append(p.arena.Room(), key...)), q.op)
		} else {
			p.sweep(q.link, key, "the lookup for "+q.dependency.Table.String()+" does not give the whole key")
		}
	})
	if err == nil || ctx.Err() == nil {
		return err
	}
	if f.resting == nil {
		f.resting = map[string]time.Time{}
	}
	f.resting[statement] = time.Now().Add(lookupRest)
	return errSlowLookup
}
