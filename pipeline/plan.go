package pipeline

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/spare"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// rememberedShapes bounds the mappings that are kept, since a row that was shrunk has a shape of its own.
const rememberedShapes = 4096

// spareOps holds the slices of batches that have been applied.
var spareOps spare.Slices[sink.Op]

// Planner turns one term's changes into operations on keys. It does no I/O.
type Planner struct {
	term     *checkpoint.Term
	watch    cdc.Watch
	plans    map[*checkpoint.Cache]*plan
	mappings map[*schema.Shape][]mapping

	links     map[*schema.Shape][]link // nil unless some cache has depends_on
	questions []*question

	touched []*plan // those with operations, in the order of their first
	work    int     // what their operations cost Redis, where setting a string is 1
	causes  []Cause
	moves   []keyMove
	arena   schema.Arena
}

// Cause says that a cache must be swept, as its keys cannot be worked out.
type Cause struct {
	Cache  *checkpoint.Cache
	Reason string

	noNewKeys bool
	only      sink.Patterns // nil for every key
}

// join makes c cover another cause of its cache.
func (c *Cause) join(other Cause) {
	c.noNewKeys = c.noNewKeys && other.noNewKeys
	if c.only == nil || other.only == nil || len(c.only) > sink.MaxPatterns {
		c.only = nil
	} else {
		maps.Copy(c.only, other.only)
	}
}

// plan gathers a batch's operations on one cache. Only a key's last one counts.
type plan struct {
	cache    *checkpoint.Cache
	template *schema.Template
	ops      []sink.Op
	index    map[string]int
}

// mapping leads from rows of one shape to a cache.
type mapping struct {
	*plan
	key   []int // the field of the row for each of the template's; nil if one is missing
	value []int

	// shared is set if rows that are applied in no fixed order can have the key in turn:
	// those of two shards, or of two partitions. One's delete may then come after the other's value.
	shared bool
}

// NewPlanner returns a planner for a term's changes.
func NewPlanner(term *checkpoint.Term) *Planner {
	p := &Planner{term: term, watch: cdc.NewWatch(term), plans: map[*checkpoint.Cache]*plan{}, mappings: map[*schema.Shape][]mapping{}}
	if slices.ContainsFunc(term.Caches, func(cache checkpoint.Cache) bool { return len(cache.DependsOn) > 0 }) {
		p.links = map[*schema.Shape][]link{}
	}
	return p
}

// mappingsOf returns a mapping to each cache of a row's table. Every shape of a table has them in the same order.
func (p *Planner) mappingsOf(row schema.Row) []mapping {
	shape := row.Shape
	mappings, known := p.mappings[shape]
	if known || shape == nil {
		return mappings
	}
	for _, cache := range p.watch.Caches(shape.Table) {
		if len(cache.DependsOn) > 0 {
			continue
		}
		m := mapping{plan: p.planOf(cache), key: []int{}, value: shape.Select(func(f schema.Field) bool { return cache.Caches(f.Name) })}
		for _, field := range m.template.Fields() {
			m.key = append(m.key, shape.Index(field))
		}
		primary := shape.Select(func(f schema.Field) bool { return f.Primary })
		isPrimary := !slices.ContainsFunc(primary, func(i int) bool { return !slices.Contains(m.key, i) })
		m.shared = cache.Table.IsGlob() || p.term.Partitions > 1 && !isPrimary
		if slices.Contains(m.key, -1) {
			m.key = nil
		}
		mappings = append(mappings, m)
	}
	if len(p.mappings) >= rememberedShapes {
		clear(p.mappings)
	}
	p.mappings[shape] = mappings
	return mappings
}

func (p *Planner) planOf(cache *checkpoint.Cache) *plan {
	if p.plans[cache] == nil {
		template, _ := cache.Template() // the capture has checked it
		p.plans[cache] = &plan{cache: cache, template: template, index: map[string]int{}}
	}
	return p.plans[cache]
}

// Add plans a change. A replay may be older than what Redis holds, so it only deletes.
func (p *Planner) Add(c *cdc.Change, replay bool) {
	if c.Kind == cdc.Resync {
		for _, name := range c.Scope.Caches {
			if cache := p.term.Cache(name); cache != nil {
				p.raise(Cause{Cache: cache, Reason: c.Scope.Reason, noNewKeys: c.Scope.NoNewKeys})
			}
		}
		return
	}
	if p.links != nil {
		p.addDependent(c)
	}
	befores, afters := p.mappingsOf(c.Before), p.mappingsOf(c.After)
	for i := range max(len(befores), len(afters)) {
		var oldKey, newKey []byte
		var m *mapping
		known := true
		if befores != nil {
			m = &befores[i]
			oldKey, known = p.keyOf(m, c.Before)
		}
		if afters != nil && known {
			m = &afters[i]
			newKey, known = p.keyOf(m, c.After)
		}
		switch rewrites := m.cache.Rewrites(); {
		case !c.Scope.Covers(m.cache.Name):
		case !known:
			p.raise(Cause{Cache: m.cache, Reason: "a change to " + c.Image().Shape.Table.String() + " lacks a column of the key"})
		default:
			if m.cache.Filter != nil {
				p.planFilter(m.cache, c, oldKey, newKey, replay)
			}
			if oldKey != nil && string(oldKey) != string(newKey) {
				p.put(m.plan, oldKey, sink.Op{Place: c.Place, Reload: rewrites && (m.shared || c.Kind == cdc.Notice)})
			}
			if newKey == nil {
				continue
			}
			op := sink.Op{Place: c.Place}
			switch {
			case !rewrites || c.Kind == cdc.Oversize:
			case c.Kind != cdc.Row || replay:
				op.Reload = true
			case m.cache.Format == config.Hash:
				op.Value.Items = c.After.Pairs(&p.arena, m.value)
			default:
				op.Value.JSON = c.After.Object(&p.arena, m.value)
			}
			p.put(m.plan, newKey, op)
		}
	}
}

// keyOf returns a row's key, which is nil if one of its columns is NULL.
func (p *Planner) keyOf(m *mapping, row schema.Row) (key []byte, known bool) {
	if m.key == nil {
		return nil, false
	}
	if key, ok := m.template.Append(p.arena.Room(), row, m.key); ok {
		return p.arena.Keep(key), true
	}
	return nil, true
}

func (p *Planner) put(plan *plan, key []byte, op sink.Op) {
	op.Key = unsafe.String(unsafe.SliceData(key), len(key)) // an arena's bytes never change
	if i, again := plan.index[op.Key]; again {
		plan.ops[i] = op
		return
	}
	if len(plan.ops) == 0 {
		p.touched, plan.ops = append(p.touched, plan), spareOps.Take()
	}
	p.work += 1 + len(op.Value.Items)/4
	plan.index[op.Key] = len(plan.ops)
	plan.ops = append(plan.ops, op)
}

func (p *Planner) raise(cause Cause) {
	if i := slices.IndexFunc(p.causes, func(c Cause) bool { return c.Cache == cause.Cache }); i < 0 {
		p.causes = append(p.causes, cause)
	} else {
		p.causes[i].join(cause)
	}
}

// TakeOps returns the operations that were planned since it was last called.
func (p *Planner) TakeOps() []sink.CacheOps {
	caches := make([]sink.CacheOps, len(p.touched))
	for i, plan := range p.touched {
		caches[i] = sink.CacheOps{Cache: &plan.cache.Definition, Ops: plan.ops}
		plan.ops = nil
		clear(plan.index)
	}
	p.touched, p.work = p.touched[:0], 0
	return caches
}

// TakeCauses returns the causes that were met since it was last called.
func (p *Planner) TakeCauses() []Cause {
	causes := p.causes
	p.causes = nil
	return causes
}
