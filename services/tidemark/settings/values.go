package settings

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// List is a flag that can be repeated, and whose values are split at commas.
type List []string

// Set implements pflag.Value.
func (l *List) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			*l = append(*l, item)
		}
	}
	return nil
}

func (l *List) String() string { return strings.Join(*l, ",") }

// Type implements pflag.Value.
func (*List) Type() string { return "list" }

// Duration is a flag for a length of time, which may be in days.
type Duration time.Duration

const day = 24 * time.Hour

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	const longest = 50 * 365 * day // ClickHouse's dates end in 2106
	parsed, err := time.ParseDuration(text)
	if count, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		parsed = time.Duration(days) * day
	}
	if err != nil || parsed < time.Second || parsed > longest {
		return fmt.Errorf("%q must be a time from 1s to %dd with its unit, such as 90m, 12h or 30d", text, longest/day)
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string {
	switch value := time.Duration(*d); {
	case value == 0:
		return ""
	case value%day == 0:
		return fmt.Sprintf("%dd", value/day)
	default:
		return value.String()
	}
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }
