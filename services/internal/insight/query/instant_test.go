package query_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tidemark-cdc/tidemark/services/internal/insight/query"
)

func TestInstantsAsPeopleTypeThem(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now": "2027-01-02 12:00:00.000000", " 15m": "2027-01-02 11:45:00", "-1h30m": "2027-01-02 10:30:00", "2d": "2026-12-31 12:00:00",
		"2027-01-02 03:04": "2027-01-02 08:04:00", "2027-07-02T03:04:05.25": "2027-07-02 07:04:05.250000", "2027-01-02": "2027-01-02 05:00:00",
		"2027-01-02 03:04:05+08:00": "2027-01-01 19:04:05", "2026-11-01 02:30": "2026-11-01 07:30:00",
		"2026-11-01 01:30": "2 times", "2027-03-14 02:30": "0 times", "": "must be a time", "15": "must be a time", "+15m": "must be a time", "0": "must be a time", "99999d": "must be a time",
	} {
		instant, err := query.ParseInstant(text, zone, now)
		got := query.ShowInstant(instant, time.UTC)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

// Whatever is accepted is read as the same instant when it is typed again as a time of day.
func FuzzParseInstant(f *testing.F) {
	zone, err := time.LoadLocation("Australia/Lord_Howe")
	if err != nil {
		f.Fatal(err)
	}
	for _, text := range []string{"now", "-1.5h", "20000d", "2027-04-04 01:29:59.5", "2027-10-03T02:30", "9999-12-31", "2027-01-02T03:04:05+08:00", "+", "-"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
		instant, err := query.ParseInstant(text, zone, now)
		if err != nil {
			return
		}
		if instant <= 0 {
			t.Fatalf("%q gives %d, which a request takes for no limit", text, instant)
		}
		wall := instant.Time().In(zone)
		again, err := query.ParseInstant(wall.Format("2006-01-02 15:04:05.000000"), zone, now)
		if year := wall.Year(); year > 1970 && year <= 9999 && again != instant && (err == nil || !strings.Contains(err.Error(), "2 times")) {
			t.Fatalf("%q gives %s, and that %d, %v", text, wall, again, err)
		}
	})
}
