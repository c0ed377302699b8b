package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/impact"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/sweep"
	"github.com/cachesync/cachesync/internal/write"
	"github.com/cachesync/cachesync/schema"
)

func (e *exam) checkCaches(ctx context.Context, withRedis bool) {
	fits, err := e.Fits(ctx)
	if e.failed("the tables", err) {
		return
	}
	e.checked = display.Count(len(fits), "cache")
	var bindings []*source.Binding
	var definitions []config.Definition
	for _, fit := range fits {
		if fit.Fault != nil {
			e.find(Error, "", "%v", fit.Fault)
			continue
		}
		e.checkWrites(ctx, fit.Cache)
		e.checkConditions(ctx, fit)
		bindings, definitions = append(bindings, fit.Binding), append(definitions, fit.Cache.Definition)
	}
	e.checkCascades(ctx, definitions)
	if withRedis {
		e.checkForeign(ctx, bindings)
	}
}

// checkWrites finds what would otherwise show only when the first write is refused.
func (e *exam) checkWrites(ctx context.Context, cache *config.Cache) {
	if cache.Write == "" {
		return
	}
	if _, err := write.NewCatalog(e.Source).Target(ctx, cache); err != nil {
		e.find(Error, "", "%v", e.Fault(cache, err.Error()))
	}
}

// checkConditions has MySQL plan the conditions that choose rows to preload and to warm.
func (e *exam) checkConditions(ctx context.Context, fit deployment.Fit) {
	cache := fit.Cache
	try := func(key, condition string) {
		if _, err := e.Source.EstimateRowsWhere(ctx, fit.Binding, condition); err != nil {
			e.find(Error, "", "%v", e.Fault(cache, key+": "+err.Error()))
		}
	}
	if cache.Local != nil && cache.Local.Preload != "" && cache.Local.Preload != "hot" {
		try("local.preload", cache.Local.Preload)
	}
	if cache.Warm != nil && cache.Warm.Where != "" {
		try("warm.where", cache.Warm.Where)
	}
}

func (e *exam) checkCascades(ctx context.Context, definitions []config.Definition) {
	catalog, err := impact.Load(ctx, e.Source, definitions)
	if e.failed("foreign keys", err) {
		return
	}
	for _, table := range catalog.Unreadable() {
		account, err := e.Source.Account(ctx)
		if e.failed("the account", err) {
			return
		}
		e.find(Warning, fmt.Sprintf("GRANT SELECT ON %s TO %s;", table.SQL(), account),
			"the foreign keys of %s, which cascades into a cache, cannot be read, so a change to any table may resync that cache", table)
	}
	cascades := catalog.AllCascades()
	for _, parent := range slices.SortedFunc(maps.Keys(cascades), func(a, b schema.TableName) int { return cmp.Compare(a.String(), b.String()) }) {
		e.describeCascades(parent, cascades[parent])
	}
}

// describeCascades makes one finding of all that a constraint costs, since one fix serves every cache.
func (e *exam) describeCascades(parent schema.TableName, cascades []impact.Cascade) {
	costs, sweeps := map[string][]string{}, map[string]bool{} // by cause
	for _, c := range cascades {
		cause, verb := cascadeCause(parent, c), "resyncs"
		if c.Gives != nil {
			verb = "deletes one key of"
		} else if e.Config.Cache(c.Cache).Format == config.Opaque {
			verb = "empties"
		}
		costs[cause], sweeps[cause] = append(costs[cause], verb+" cache "+c.Cache), sweeps[cause] || c.Gives == nil
	}
	for _, cause := range slices.Sorted(maps.Keys(costs)) {
		severity, fix := Note, ""
		if sweeps[cause] {
			severity, fix = Warning, "if that is frequent, change the child rows yourself and make the constraint RESTRICT, or upgrade to MySQL 9.6, which logs cascades"
		}
		e.find(severity, fix, "%s %s", cause, strings.Join(costs[cause], ", and "))
	}
}

func cascadeCause(parent schema.TableName, c impact.Cascade) string {
	var triggers []string
	if c.OnDelete {
		triggers = append(triggers, "deleting a row")
	}
	if c.OnUpdate {
		triggers = append(triggers, "changing "+cmp.Or(strings.Join(c.Referenced, " or "), "a row"))
	}
	return fmt.Sprintf("constraint %s cascades to %s without the binlog showing it, so %s of %s", c.Constraint, c.Child, strings.Join(triggers, " or "), parent)
}

// checkForeign looks for what would stop the first start of new caches.
func (e *exam) checkForeign(ctx context.Context, bindings []*source.Binding) {
	state, err := e.Sink.State(ctx)
	for err == nil {
		if err = sweep.FindForeign(ctx, e.Sink, state.Term, bindings); err == nil {
			return
		}
		if foreign, found := errors.AsType[*sweep.ForeignError](err); found {
			e.find(Error, "", "%v", e.Fault(e.Config.Cache(foreign.Cache), foreign.Error()))
			bindings, err = slices.DeleteFunc(bindings, func(b *source.Binding) bool { return b.Definition.Name == foreign.Cache }), nil
		}
	}
	e.failed("the keys that Redis has", err)
}
