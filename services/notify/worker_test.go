package notify

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

// acknowledging is a shell loop that answers every line.
const acknowledging = `while read -r line; do id=${line#*\"id\":\"}; echo "{\"ack\":\"${id%%\"*}\"}"; done`

func TestAWorkerThatMisbehavesIsReplaced(t *testing.T) {
	for script, want := range map[string]answer{
		`read -r line; exit 3`:                         {failed, "ended without answering (exit status 3)", 0},
		`sleep 600 & exit 3`:                           {failed, "exit status 3", 0},
		`exec sleep 600`:                               {failed, "did not answer within", 0},
		`echo starting; ` + acknowledging:              {unavailable, `it wrote "starting", which is not`, 0},
		`read -r line; echo '{"ack":"other"}'; cat`:    {unavailable, `it answered for "other"`, 0},
		`read -r line; tr '\0' x </dev/zero; sleep 60`: {unavailable, `it wrote "xxx`, 0},
	} {
		// Only the first child misbehaves.
		script = `if [ -e "$0" ]; then ` + acknowledging + `; else : >"$0"; ` + script + `; fi`
		w := &worker{Worker: &Worker{Command: []string{"sh", "-c", script, t.TempDir() + "/ran"}, Timeout: time.Minute}, log: zap.NewNop()}
		if strings.Contains(want.reason, "within") {
			w.Timeout = 2 * time.Second
		}
		m := newMessage("s", numbered(3), false)
		if got := w.send(t.Context(), m); got.outcome != want.outcome || !strings.Contains(got.reason, want.reason) {
			t.Errorf("%s gives %+v", script, got)
		}
		w.Timeout = time.Minute
		if got := w.send(t.Context(), m); got.outcome != accepted {
			t.Errorf("after %s comes %+v", script, got)
		}
		w.close()
	}
}

func TestAWorkerThatEndsBetweenBatchesFailsNone(t *testing.T) {
	script := strings.Replace(acknowledging, "; done", "; exit; done", 1)
	w := &worker{Worker: &Worker{Command: []string{"sh", "-c", script}, Timeout: time.Minute}, log: zap.NewNop()}
	defer w.close()
	for range 2 {
		if got := w.send(t.Context(), newMessage("s", numbered(1), false)); got.outcome != accepted {
			t.Fatalf("the answer is %+v", got)
		}
		<-w.child.exited
	}
}

func TestAWorkerInheritsOnlyWhatIsNamed(t *testing.T) {
	t.Setenv("TIDEMARK_SOURCE_PASSWORD", "a")
	t.Setenv("DB_PASSWORD", "b")
	t.Setenv("WANTED", "c")
	script := `[ "$TIDEMARK_SOURCE_PASSWORD$DB_PASSWORD$WANTED" = c ] && [ "$0" = '$(exit 1) *' ] && ` + acknowledging
	w := &worker{Worker: &Worker{Command: []string{"sh", "-c", script, "$(exit 1) *"}, PassEnv: []string{"WANTED"}, Timeout: time.Minute}, log: zap.NewNop()}
	defer w.close()
	if got := w.send(t.Context(), newMessage("s", nil, false)); got.outcome != accepted {
		t.Errorf("the answer is %+v", got)
	}
}

func TestReplies(t *testing.T) {
	for line, want := range map[string]answer{
		`{"ack": "m"}` + "\r":             {outcome: accepted},
		`{"refuse":"m","reason":"why"}`:   {refused, "it refused: why", 0},
		`{"retry":"m","after":1.5}`:       {unavailable, "it asked for a retry: no reason was given", 1500 * time.Millisecond},
		`{"retry":"m","after":1e300}`:     {unavailable, "it asked for a retry: no reason was given", time.Hour},
		`{"ack":"m","refuse":"m"}`:        {},
		`{"ack":"m","refused":["m/1/2"]}`: {},
		`{"ack":"m"}{"ack":"m"}`:          {},
		`{"ack":true}`:                    {},
		`{"id":"m"}`:                      {},
		`null`:                            {},
	} {
		if got, err := parseReply([]byte(line), "m"); got != want || (err != nil) != (want == answer{}) {
			t.Errorf("%s gives %+v, %v", line, got, err)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(`{"ack":"m"}`))
	f.Add([]byte(`{"retry":"m","reason":"\u00e9","after":2}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		a, err := parseReply(line, "m")
		if a.after < 0 || a.after > maxRetryAfter || (err == nil) == (a.outcome == "") {
			t.Fatalf("the answer is %+v, %v", a, err)
		}
		var members map[string]any
		if a.outcome == accepted && (json.Unmarshal(line, &members) != nil || members["ack"] != "m" || members["refuse"] != nil || members["retry"] != nil) {
			t.Fatal("it was taken for an acknowledgement")
		}
	})
}
