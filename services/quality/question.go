package quality

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // images often have no zone files

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const (
	// MaxWait is the longest that one request may wait.
	MaxWait      = 10 * time.Minute
	maxTables    = 20_000
	maxNameBytes = 600
)

// question is a checked request for readiness. since is zero if it was left open.
type question struct {
	tables       []string
	stage        string
	since, until change.Micros
	wait         time.Duration
}

func parseQuestion(r *tidemarkv1.ReadyRequest) (qn question, err error) {
	qn = question{tables: r.GetTable(), stage: cmp.Or(r.GetStage(), stageHistory)}
	if len(qn.tables) == 0 || len(qn.tables) > maxTables {
		return qn, fmt.Errorf("table: give from 1 to %d names or patterns, such as shop.orders", maxTables)
	}
	for _, table := range qn.tables {
		if len(table) > maxNameBytes {
			return qn, fmt.Errorf("table: a name has more than %d bytes", maxNameBytes)
		}
	}
	group, isGroup := strings.CutPrefix(qn.stage, groupPrefix)
	name, isNotify := strings.CutPrefix(qn.stage, notifyPrefix)
	if isNotify = isNotify && topic.CheckName(name) == nil; isGroup && (group == "" || len(group) > maxNameBytes) || !isGroup && !isNotify && !slices.Contains([]string{stageHistory, stageMirror, stageKafka, stageCapture}, qn.stage) {
		return qn, fmt.Errorf("stage: %.40q must be history, mirror, kafka, capture, group:NAME or notify:NAME", qn.stage)
	}
	if qn.wait, err = time.ParseDuration(cmp.Or(r.GetWait(), "0")); err != nil || qn.wait < 0 || qn.wait > MaxWait {
		return qn, fmt.Errorf("wait: %.40q must be a time of at most %s with its unit, such as 60s", r.GetWait(), MaxWait)
	}
	if qn.since, qn.until, err = parsePeriod(r); err != nil {
		return qn, err
	}
	if r.GetSince() != "" {
		if qn.since, err = parseInstant("since", r.GetSince()); err == nil && qn.since > qn.until {
			err = errors.New("since: it is after the end of the period")
		}
	}
	return qn, err
}

func parsePeriod(r *tidemarkv1.ReadyRequest) (since, until change.Micros, err error) {
	name, text, layout, length := "day", r.GetDay(), time.DateOnly, 24*time.Hour
	if r.GetHour() != "" {
		name, text, layout, length = "hour", r.GetHour(), "2006-01-02T15", time.Hour
	}
	switch {
	case r.GetUntil()+r.GetDay()+r.GetHour() != cmp.Or(r.GetUntil(), text) || r.GetUntil()+text == "":
		return 0, 0, errors.New("until: give exactly one of until, day and hour")
	case r.GetUntil() != "" && r.GetTz() != "":
		return 0, 0, errors.New("tz: it goes with day or hour; until carries its own offset")
	case r.GetUntil() != "":
		until, err = parseInstant("until", r.GetUntil())
		return 0, until, err
	}
	zone, err := loadZone(cmp.Or(r.GetTz(), "UTC"))
	if err != nil {
		return 0, 0, fmt.Errorf("tz: %w", err)
	}
	wall, err := time.Parse(layout, text)
	if err != nil || wall.Year() <= 1970 {
		return 0, 0, fmt.Errorf("%s: %.40q must look like %s, and be after 1970", name, text, time.Date(2027, 1, 31, 5, 0, 0, 0, time.UTC).Format(layout))
	}
	since, until = firstInstant(wall, zone), firstInstant(wall.Add(length), zone)-1
	if until < since {
		return 0, 0, fmt.Errorf("%s: the clocks of %s skip %s", name, zone, text)
	}
	return since, until, nil
}

func parseInstant(name, text string) (change.Micros, error) {
	// A + that was not escaped in a URL arrives as a space.
	if at := len(text) - len("+08:00"); at > len(time.DateOnly) && text[at] == ' ' {
		text = text[:at] + "+" + text[at+1:]
	}
	at, err := change.ParseMicros(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return at, nil
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local { // replicas' own zones may differ
		return nil, fmt.Errorf("%.40q is not the name of a time zone, such as Asia/Shanghai or UTC", name)
	}
	return zone, nil
}

// firstInstant returns when a zone's clocks first show wall or later, where
// they may skip it or show it twice.
func firstInstant(wall time.Time, zone *time.Location) change.Micros {
	first := forever
	for _, around := range []time.Duration{-36 * time.Hour, 36 * time.Hour} {
		_, offset := wall.Add(around).In(zone).Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := candidate.In(zone).Zone(); actual >= offset {
			first = min(first, change.MicrosOf(candidate))
		}
	}
	return first
}
