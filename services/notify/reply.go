package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"
)

// verdicts are the members of a worker's reply, of which one has the batch's id.
var verdicts = map[string]outcome{"ack": accepted, "refuse": refused, "retry": unavailable}

// parseReply reads a worker's answer to the batch with an id. It is strict, since
// anything that it took for an acknowledgement in error would lose changes.
func parseReply(line []byte, id string) (answer, error) {
	var members map[string]any
	err := json.Unmarshal(line, &members)
	reason, _ := members["reason"].(string)
	seconds, _ := members["after"].(float64)
	delete(members, "reason")
	delete(members, "after")
	var a answer
	var named string
	for name, value := range members {
		if text, ok := value.(string); ok {
			a.outcome, named = verdicts[name], text
		}
	}
	switch reason = cmp.Or(shorten(reason), "no reason was given"); {
	case err != nil || len(members) != 1 || a.outcome == "":
		return answer{}, fmt.Errorf(`it wrote %.100q, which is not {"ack":ID}, {"refuse":ID,"reason":TEXT} or {"retry":ID}; anything else must go to standard error`, line)
	case named != id:
		return answer{}, fmt.Errorf("it answered for %.60q, and the batch's id is %s; answer each line once, with its own id", named, id)
	case a.outcome == refused:
		a.reason = "it refused: " + reason
	case a.outcome == unavailable:
		a.reason = "it asked for a retry: " + reason
		a.after = time.Duration(min(max(0, seconds), maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return a, nil
}
