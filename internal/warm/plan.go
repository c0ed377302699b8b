package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
)

// Options say what a run does, beyond its cache's settings.
type Options struct {
	Trigger Trigger
	Where   string    // in place of the cache's where or keys
	Replay  io.Reader // recorded keys, in place of both

	Since   time.Time // keys that were loaded before this are loaded again
	Restart bool      // per_run begins at the first row

	Shared   bool      // workers take tasks from Kafka
	Progress func(Run) // is called several times a second, with another's run while this one waits for that
}

// Check returns an error that names the fix if a cache cannot be warmed with these options.
func (o *Options) Check(cache *config.Cache) error {
	warm, hasTable := settings(cache), cache.Table.Name != ""
	template, err := cache.Template()
	switch {
	case err != nil:
		return err
	case cache.Format == config.Opaque && warm.Request == "":
		return errors.New("it is opaque, so only the application can fill it; add warm.request, a URL that makes it do so")
	case o.Where != "" && !hasTable:
		return errors.New("it has no table for a condition; put it in warm.keys, a SELECT of the key's fields")
	case !hasTable && warm.Keys == "" && o.Replay == nil && len(template.Fields()) > 0:
		return errors.New("it has no table to take keys from; add warm.keys, a SELECT of the key's fields")
	case warm.Request != "":
		_, err = parseURL(cache)
	}
	return err
}

// plan is where a run's keys come from, and how they are loaded.
type plan struct {
	cutter
	loader  *loader
	version string // differs between plans whose marks say nothing of each other
	rows    int64  // in a whole pass; an estimate for a table
	perRun  int64
	skipped int64
	closers []func()
}

func (p *plan) close() {
	for _, do := range p.closers {
		do()
	}
}

func (w *Warmer) plan(ctx context.Context, cache *config.Cache, o *Options) (*plan, error) {
	binding, err := w.Source.Bind(ctx, cache.Definition)
	if err != nil {
		return nil, err
	}
	warm, template := settings(cache), binding.Keys.Template()
	if o.Where != "" {
		warm.Where, warm.Keys = o.Where, ""
	}
	p, requested := &plan{loader: w.loaderOf(cache.Name), perRun: warm.PerRun}, warm.Request != ""
	identity := fmt.Sprintf("%q", []any{cache.Fingerprint(), cache.TTL.String(), warm.Where, warm.Keys})

	var list func(add func(key string, fields []string) error) error
	switch {
	case o.Replay != nil:
		p.perRun, identity, requested = 0, string(Replayed), cache.Format == config.Opaque
		list = func(add func(string, []string) error) (err error) {
			p.skipped, err = replay(o.Replay, binding.Keys, requested, add)
			return err
		}
	case len(template.Fields()) == 0:
		list = func(add func(string, []string) error) error { return add(template.Prefix(), nil) }
	case warm.Keys != "":
		list = func(add func(string, []string) error) error {
			if err := w.Source.SelectKeys(ctx, binding, warm.Keys, add); err != nil {
				return fmt.Errorf("warm.keys: %w", err)
			}
			return nil
		}
	default:
		p.walk(ctx, w.Source, binding, warm.Where, requested)
		identity += layout(binding)
	}
	p.version = strconv.FormatUint(xxh3.HashString(identity), 36)
	if list == nil {
		return p, nil
	}
	keys, err := newSpool(requested, list)
	if err != nil {
		return nil, err
	}
	p.cutter, p.rows, p.closers = keys, keys.written, append(p.closers, func() { _ = keys.file.Close() })
	if o.Replay != nil && !requested {
		p.loader = w.newLoader(cache)
		p.readThrough()
	}
	return p, nil
}

func (p *plan) walk(ctx context.Context, src *source.Source, binding *source.Binding, where string, requested bool) {
	tables := &walker{walk: src.Walk, binding: binding, where: where}
	if requested {
		tables.walk = src.WalkFields
	}
	estimate, _ := src.EstimateRowsWhere(ctx, binding, where) // the walk explains a bad condition better
	p.cutter, p.rows = tables, int64(estimate)
}

// readThrough has the keys loaded by a reader. It has no local tier, which nobody would read, and finds no hot keys.
func (p *plan) readThrough() {
	cfg, cache := *p.loader.Config, *p.loader.cache
	cache.Local, cache.Hot, cfg.Caches = nil, nil, []*config.Cache{&cache}
	reads := reader.Open(&cfg, p.loader.Source, p.loader.Sink)
	p.loader.reads, p.closers = reads.Cache(cache.Name), append(p.closers, reads.Close)
}

// layout describes what a saved place depends on.
func layout(binding *source.Binding) (text string) {
	if len(binding.Tables) == 0 {
		return ""
	}
	table := binding.Tables[0]
	for _, key := range append([][]int{table.Primary}, table.Unique...) {
		for _, i := range key {
			text += fmt.Sprintf("%q %s,", table.Columns[i].Name, cmp.Or(table.Columns[i].Collation, table.Columns[i].DataType))
		}
		if len(table.Primary) > 0 {
			break
		}
	}
	return text
}
