package main

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	want := time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-02T08:00:00Z", "2027-01-02T09:00:00+01:00", "2027-01-02T09:00+01:00", "2027-01-02 08:00", " 2027-01-02 08:00:00.000000 ",
		"2027-01-02 08:00:00 UTC", "2027-01-02T09:00:00+0100", "2027-01-02 03:00:00 -0500", "2027-01-02 09:00:00+01",
	} {
		if got, err := parseTime(text); err != nil || !got.Equal(want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"2027-01-02", "01/02/2027 08:00", "2027-01-02 08:00:00 CST", "2027-01-02 08:00 PM", "2027-01-02 08:00:00.1 2"} {
		if got, err := parseTime(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}
