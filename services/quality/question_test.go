package quality

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestDaysAndHoursWhereClocksChange(t *testing.T) {
	for _, c := range []struct {
		day, hour, zone, since string
		length                 time.Duration
	}{
		{"2027-01-01", "", "Asia/Shanghai", "2026-12-31T16:00:00Z", 24 * time.Hour},
		{"2025-03-09", "", "America/New_York", "2025-03-09T05:00:00Z", 23 * time.Hour},
		{"2025-11-02", "", "America/New_York", "2025-11-02T04:00:00Z", 25 * time.Hour},
		{"2018-11-04", "", "America/Sao_Paulo", "2018-11-04T03:00:00Z", 23 * time.Hour}, // no midnight
		{"2018-02-17", "", "America/Sao_Paulo", "2018-02-17T02:00:00Z", 25 * time.Hour},
		{"", "2025-11-02T01", "America/New_York", "2025-11-02T05:00:00Z", 2 * time.Hour},
		{"", "2027-01-01T05", "Asia/Kathmandu", "2026-12-31T23:15:00Z", time.Hour},
	} {
		since, until, err := parsePeriod(&tidemarkv1.ReadyRequest{Day: c.day, Hour: c.hour, Tz: c.zone})
		if err != nil || showTime(since) != c.since || until-since+1 != microsIn(c.length) {
			t.Errorf("%+v gives %s to %s: %v", c, showTime(since), showTime(until), err)
		}
	}
	if _, _, err := parsePeriod(&tidemarkv1.ReadyRequest{Hour: "2025-03-09T02", Tz: "America/New_York"}); err == nil {
		t.Error("an hour that the clocks skip was accepted")
	}
}

func FuzzQuestion(f *testing.F) {
	f.Add("2027-01-01T00:00:00 08:00", "", "", "", "2026-01-01T00:00:00Z")
	f.Add("", "2027-01-01", "", "Europe/Paris", "")
	f.Fuzz(func(t *testing.T, until, day, hour, zone, since string) {
		qn, err := parseQuestion(&tidemarkv1.ReadyRequest{Table: []string{"a.b"}, Until: until, Day: day, Hour: hour, Tz: zone, Since: since})
		if err == nil && (qn.until <= 0 || qn.since > qn.until) {
			t.Fatalf("the period is %+v", qn)
		}
	})
}

func TestMarksNeverOverstateAConsumerAndStayFew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &source{marks: map[partition]*tidemarkv1.PartitionMarks{}}
		var times []int64 // by offset
		now := int64(1)
		for _, pause := range rapid.SliceOfN(rapid.Int64Range(1, 1e6), 1, 60).Draw(t, "pauses") {
			for range 50 {
				s.mark(&tidemarkv1.PartitionRange{FirstOffset: int64(len(times)), LastOffset: int64(len(times)) + 1}, now, now+pause)
				times, now = append(times, now+1, now+pause), now+pause
			}
		}
		p := s.marks[partition{}]
		for offset, at := range times {
			if upTo := consumedUpTo(p, int64(offset)); upTo >= change.Micros(at) || now-int64(upTo) > (now-at)*12/10+2e6 {
				t.Fatalf("a reader before the record of %d is said to have reached %d, at %d", at, upTo, now)
			}
			if gone := deletedUpTo(p, int64(offset)+1); gone < change.Micros(at) {
				t.Fatalf("with the record of %d deleted, all after %d is said to remain", at, gone)
			}
		}
		if len(p.GetMarks()) > 600 || consumedUpTo(p, int64(len(times))) != forever {
			t.Fatalf("there are %d marks", len(p.GetMarks()))
		}
	})
}
