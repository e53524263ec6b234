// Package query has what the reports on history share.
package query

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

var daysAgo = regexp.MustCompile(`^(\d{1,5})d$`)

// ParseInstant reads a time as people type it: now, a time ago such as 15m or 2d,
// RFC 3339, or a date with or without a time of day, which is then in zone.
func ParseInstant(text string, zone *time.Location, now time.Time) (change.Micros, error) {
	text = strings.TrimSpace(text)
	span := strings.TrimPrefix(text, "-")
	if days := daysAgo.FindStringSubmatch(span); days != nil {
		count, _ := strconv.Atoi(days[1])
		span = fmt.Sprint(24*count, "h")
	}
	if ago, err := time.ParseDuration(span); text == "now" || err == nil && ago > 0 && span[0] != '+' && now.Add(-ago).Year() > 1970 {
		return change.MicrosOf(now.Add(-ago)), nil
	}
	if instant, err := change.ParseMicros(text); err == nil {
		return instant, nil
	}
	for _, layout := range []string{time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if wall, err := time.Parse(layout, strings.Replace(text, "T", " ", 1)); err == nil && wall.Year() > 1970 {
			return inZone(wall, zone)
		}
	}
	return 0, fmt.Errorf("%.40q must be a time such as '2027-01-02 03:04', 2027-01-02T03:04:05Z, now, or 15m for that long ago", text)
}

// inZone refuses a time that the zone's clocks skipped or showed twice.
func inZone(wall time.Time, zone *time.Location) (change.Micros, error) {
	found := map[change.Micros]bool{}
	var instant change.Micros
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := candidate.Zone(); actual == offset {
			instant = change.MicrosOf(candidate)
			found[instant] = true
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("the clocks of %s showed %s %d times, as they were changed; give the time with its offset, as in 2027-01-02T03:04:05+01:00",
			zone, wall.Format(time.DateTime), len(found))
	}
	return instant, nil
}

// ShowInstant spells an instant with its zone.
func ShowInstant(instant change.Micros, zone *time.Location) string {
	return instant.Time().In(zone).Format("2006-01-02 15:04:05.000000 MST")
}
