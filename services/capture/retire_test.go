package capture

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestTheInstantOfRetirement(t *testing.T) {
	const now = 100
	idle, cut, retired := &tidemarkv1.Checkpoint{Time: 10, Watermark: 50}, &tidemarkv1.Checkpoint{Time: 110, Watermark: 109}, &tidemarkv1.Checkpoint{Retired: 60}
	for _, c := range []struct {
		ending Ending
		cp     *tidemarkv1.Checkpoint
		want   string
	}{
		{Ending{word: "watermark"}, idle, "50 <nil>"},
		{Ending{word: "watermark"}, cut, "110 <nil>"},
		{Ending{word: "watermark"}, nil, "1 <nil>"},
		{Ending{word: "now"}, idle, "100 <nil>"},
		{Ending{word: "now"}, cut, "110 <nil>"},
		{Ending{word: "now"}, retired, "60 <nil>"},
		{Ending{at: 10}, idle, "10 <nil>"},
		{Ending{at: 9}, idle, "has published changes"},
		{Ending{at: 101}, idle, "in the future"},
		{Ending{at: 60}, retired, "60 <nil>"},
		{Ending{at: 70}, retired, "already retired"},
	} {
		if got := fmt.Sprintln(c.ending.settle(c.cp, change.Micros(c.cp.GetTime()), now)); !strings.Contains(got, c.want) {
			t.Errorf("%+v after %v gives %s, want %s", c.ending, c.cp, got, c.want)
		}
	}
}

func TestTheProcessFailsOnlyWithEverySourceThatIsNotRetired(t *testing.T) {
	a, b, broken := &source{log: zap.NewNop()}, &source{log: zap.NewNop()}, errors.New("broken")
	for name, c := range map[string]struct {
		reports []report
		fails   bool
	}{
		"one fails":                  {[]report{{source: a, err: broken}, {source: b}}, false},
		"both fail":                  {[]report{{source: a, err: broken}, {source: b, err: broken}}, true},
		"a failing one is retired":   {[]report{{source: a, err: broken}, {source: a, retired: true}, {source: b}}, false},
		"a failing one is paused":    {[]report{{source: a, err: broken}, {source: a}, {source: b, err: broken}}, false},
		"both are retired":           {[]report{{source: a, retired: true}, {source: b, retired: true}}, false},
		"the only one that is left":  {[]report{{source: a, retired: true}, {source: b, err: broken}}, true},
		"the last good one is ended": {[]report{{source: b, err: broken}, {source: a, retired: true}}, true},
	} {
		reports, gaveUp := make(chan report, len(c.reports)), false
		for _, r := range c.reports {
			reports <- r
		}
		close(reports)
		if err := gather(reports, 2, func() { gaveUp = true }); gaveUp != c.fails || errors.Is(err, broken) != c.fails {
			t.Errorf("%s: gave up is %v, with %v", name, gaveUp, err)
		}
	}
}
