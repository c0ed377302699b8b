package deployment

import (
	"context"
	"fmt"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
)

// Fit is how a cache fits the live schema.
type Fit struct {
	Cache   *config.Cache
	Binding *source.Binding // nil if it does not
	Fault   *config.Error   // why not
}

// Fits checks every cache against the live schema and against the other caches.
func (d *Deployment) Fits(ctx context.Context) ([]Fit, error) {
	fits := make([]Fit, 0, len(d.Config.Caches))
	survey := d.Survey(ctx)
	for _, cache := range d.Config.Caches {
		fit, err := d.Fit(ctx, survey, cache, fits)
		if err != nil {
			return nil, err
		}
		fits = append(fits, fit)
	}
	return fits, nil
}

// Survey reads the caches' tables, for Fit.
func (d *Deployment) Survey(ctx context.Context) source.Survey {
	return d.Source.Survey(ctx, config.Definitions(d.Config.Caches))
}

// Fit checks one cache against the live schema and against those before it. It waits while a table is write-locked.
func (d *Deployment) Fit(ctx context.Context, survey source.Survey, cache *config.Cache, earlier []Fit) (Fit, error) {
	binding, err := survey.Bind(ctx, cache.Definition)
	if err != nil && !source.IsUnusable(err) {
		return Fit{}, err
	}
	if err == nil {
		err = conflict(cache, binding, earlier)
	}
	if err != nil {
		return Fit{Cache: cache, Fault: d.Fault(cache, err.Error())}, nil
	}
	return Fit{Cache: cache, Binding: binding}, nil
}

// conflict returns what is wrong with a cache that does fit its tables.
func conflict(cache *config.Cache, binding *source.Binding, earlier []Fit) error {
	if binding.Volatile != "" && (cache.Hot != nil && cache.Hot.Resident || cache.Audit > 0) {
		return fmt.Errorf("its query uses %s, so its values are right only to within its ttl: remove hot.resident and audit", binding.Volatile)
	}
	for _, other := range earlier {
		bothOpaque := cache.Format == config.Opaque && other.Cache.Format == config.Opaque
		if other.Binding != nil && !bothOpaque && binding.Keys.Overlaps(other.Binding.Keys) {
			return fmt.Errorf("its key %q and cache %s's %q can render the same key: give them different prefixes", cache.Key, other.Cache.Name, other.Cache.Key)
		}
	}
	return nil
}

// Fault returns an error that points at a cache in the file.
func (d *Deployment) Fault(cache *config.Cache, problem string) *config.Error {
	return &config.Error{File: d.Config.File, Line: cache.Line, Message: "cache " + cache.Name + ": " + problem}
}
