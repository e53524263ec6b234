package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const zeroDate = "0000-00-00"

// Of the many spellings that servers take, these are the usual ones.
var (
	dateTimeSyntax = regexp.MustCompile(`\A(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?([-+]\d\d:\d\d)?)?\z`)
	timeSyntax     = regexp.MustCompile(`\A(-?(?:\d\d|[1-7]\d\d|8[0-2]\d|83[0-7]):[0-5]\d:[0-5]\d)(?:\.(\d{1,6}))?\z`)
)

// fraction gives digits, none of which are lost, with their point at a scale.
func fraction(digits string, scale int) string {
	if scale == 0 {
		return ""
	}
	return "." + (digits + strings.Repeat("0", scale))[:scale]
}

// needsRounding says so because servers and their modes differ in how they do it.
func needsRounding(digits string, scale int) bool { return len(strings.TrimRight(digits, "0")) > scale }

func (r *rewrite) temporalText(c column, l literal) (string, bool) {
	switch {
	case l.kind == now:
		return r.nowText(c, l)
	case l.kind == number && l.text == "0" && !l.expression:
		return implicitDefault(c)
	case l.kind != quoted, !extendsASCII(l.introducer):
		return "", false
	case c.Type == change.Time:
		parts := timeSyntax.FindStringSubmatch(l.text)
		if parts == nil || needsRounding(parts[2], c.Scale) || strings.Trim(l.text, "0:.") == "-" {
			return "", false
		}
		return parts[1] + fraction(parts[2], c.Scale), true
	}
	parts := dateTimeSyntax.FindStringSubmatch(l.text)
	if parts == nil || needsRounding(parts[3], c.Scale) {
		return "", false
	}
	if strings.Trim(l.text, "-0:. ") == "" && !l.expression {
		return implicitDefault(c)
	}
	date, clock, offset := parts[1], cmp.Or(parts[2], "00:00:00"), parts[4]
	instant, err := time.Parse(time.DateTime, date+" "+clock)
	switch {
	case err != nil, instant.Year() == 0, offset != "" && (c.Type != change.Timestamp || r.dialect.MariaDB):
		return "", false
	case c.Type == change.Date:
		return date, parts[2] == ""
	case c.Type == change.Timestamp:
		east, known := zoneOffset(cmp.Or(offset, r.session.TimeZone))
		if instant = instant.Add(-east); !known || instant.Unix() < 1 || instant.Unix() >= 1<<31 {
			return "", false
		}
	}
	return instant.Format(time.DateTime) + fraction(parts[3], c.Scale), true
}

// nowText is the time at which the statement began, which is logged so that replicas get the same.
func (r *rewrite) nowText(c column, l literal) (string, bool) {
	instant, known := time.Unix(int64(r.session.Began), 0).UTC(), c.Type == change.Timestamp
	if c.Type == change.DateTime {
		var east time.Duration
		east, known = zoneOffset(r.session.TimeZone)
		instant = instant.Add(east)
	}
	known = known && r.session.Began != 0 && !l.expression && l.text == strconv.Itoa(c.Scale) && (c.Scale == 0 || r.session.HasMicroseconds)
	return instant.Format(time.DateTime) + fraction(fmt.Sprintf("%06d", r.session.Microseconds), c.Scale), known
}

// zoneOffset knows no zone whose rules only the server has, as it has those of SYSTEM.
func zoneOffset(zone string) (east time.Duration, known bool) {
	if strings.EqualFold(zone, "UTC") {
		return 0, true
	}
	t, err := time.Parse("-07:00", zone)
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second, err == nil
}
