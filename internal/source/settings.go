package source

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// settings holds the global variables that bear on capture. One that the server lacks is absent.
type settings map[string]string

func (s *Source) settings(ctx context.Context) (settings, error) {
	rows, err := texts(ctx, s.control, `SHOW GLOBAL VARIABLES WHERE Variable_name IN (
		'log_bin', 'binlog_format', 'binlog_row_metadata', 'binlog_row_image', 'binlog_order_commits', 'read_only',
		'log_slave_updates', 'log_replica_updates',
		'binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_expire_logs_auto_purge')`)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	values := settings{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	return values, nil
}

// Retention returns how long the server is set to keep its binlogs, or 0 if it never purges them by age.
func (s *Source) Retention(ctx context.Context) (time.Duration, error) {
	values, err := s.settings(ctx)
	return values.retention(), err
}

func (s settings) retention() time.Duration {
	if s["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0
	}
	// A setting that the server lacks reads as 0, like one that is off.
	if seconds, _ := strconv.ParseInt(s["binlog_expire_logs_seconds"], 10, 64); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	days, _ := strconv.ParseFloat(s["expire_logs_days"], 64)
	return time.Duration(days * float64(24*time.Hour))
}
