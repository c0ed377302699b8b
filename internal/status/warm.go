package status

import (
	"context"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/internal/warm"
)

func (c *collector) addWarming(ctx context.Context) {
	if c.state == nil {
		return
	}
	var err error
	c.Warming, err = warm.Runs(ctx, c.Sink, c.Config.Caches)
	c.failed("the warm-up runs", err)
	for _, run := range c.Warming {
		// Whoever ran a command has been told.
		if run.State == warm.Failed && run.Trigger != warm.Command && run.Trigger != warm.Replayed {
			c.problem("put that right, then `cachesync warm "+run.Cache+"`", "the warm-up of cache %s failed: %s", run.Cache, run.Error)
		}
	}
}

func (r *Report) warmRows() [][]string {
	rows := [][]string{{"WARM-UP", "TRIGGER", "STATE", "KEYS", "LOADED", "PER SECOND"}}
	for _, run := range r.Warming {
		state, keys := fmt.Sprintf("%s %s ago", run.State, seconds(time.Since(run.Updated))), fmt.Sprint(run.Keys)
		if run.State == warm.Running {
			if state = string(run.State); run.Left() > 0 {
				state += ", " + seconds(run.Left()).String() + " left"
			}
		}
		if run.Total > run.Keys {
			keys += fmt.Sprintf(" of about %d", run.Total)
		}
		rows = append(rows, []string{run.Cache, string(run.Trigger), state, keys, fmt.Sprint(run.Loaded), fmt.Sprintf("%.0f", run.PerSecond())})
		for _, worker := range run.Workers {
			rows = append(rows, []string{"  " + worker.Name, "", "", fmt.Sprint(worker.Keys), fmt.Sprint(worker.Loaded), ""})
		}
	}
	return rows
}
