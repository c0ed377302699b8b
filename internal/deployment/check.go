package deployment

import (
	"context"
	"errors"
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
	fits := make([]Fit, len(d.Config.Caches))
	for i, cache := range d.Config.Caches {
		binding, err := d.Source.Bind(ctx, cache.Definition)
		if _, unusable := errors.AsType[*source.UnusableError](err); err != nil && !unusable {
			return nil, err
		}
		if err == nil && binding.Volatile != "" && (cache.Hot != nil && cache.Hot.Resident || cache.Audit > 0) {
			err = fmt.Errorf("its query uses %s, so its values are right only to within its ttl: remove hot.resident and audit", binding.Volatile)
		}
		for _, other := range fits[:i] {
			bothOpaque := cache.Format == config.Opaque && other.Cache.Format == config.Opaque
			if err == nil && other.Binding != nil && !bothOpaque && binding.Keys.Overlaps(other.Binding.Keys) {
				err = fmt.Errorf("its key %q and cache %s's %q can render the same key: give them different prefixes", cache.Key, other.Cache.Name, other.Cache.Key)
			}
		}
		if fits[i] = (Fit{Cache: cache, Binding: binding}); err != nil {
			fits[i] = Fit{Cache: cache, Fault: d.Fault(cache, err.Error())}
		}
	}
	return fits, nil
}

// Fault returns an error that points at a cache in the file.
func (d *Deployment) Fault(cache *config.Cache, problem string) *config.Error {
	return &config.Error{File: d.Config.File, Line: cache.Line, Message: "cache " + cache.Name + ": " + problem}
}

// Definitions returns the definitions of the caches.
func (d *Deployment) Definitions() []config.Definition {
	definitions := make([]config.Definition, len(d.Config.Caches))
	for i, cache := range d.Config.Caches {
		definitions[i] = cache.Definition
	}
	return definitions
}
