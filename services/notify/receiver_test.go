package notify

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
)

func TestWhatAWebhooksAnswerMeans(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if _, password, _ := r.BasicAuth(); password != "hush" || r.URL.Path != "/hush" {
			t.Errorf("a request for %s has the password %q", r.URL, password)
		}
		switch act := r.URL.Query().Get("act"); act {
		case "hang":
			<-r.Context().Done()
		case "close":
			panic(http.ErrAbortHandler)
		case "echo":
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n\r\n", r.URL)
		default:
			code, _ := strconv.Atoi(act)
			w.Header().Set("Location", "/hush/moved")
			w.Header().Set("Retry-After", map[int]string{429: "7", 503: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), 502: "-1"}[code])
			http.Error(w, r.URL.String(), code)
		}
	}))
	defer server.Close()
	send := func(act string, timeout time.Duration) answer {
		u, err := webhook.ParseURL(strings.Replace(server.URL, "//", "//user:hush@", 1) + "/hush?token=hush&act=" + act)
		if err != nil {
			t.Fatal(err)
		}
		a := endpoint{&webhook.Endpoint{URL: u, Timeout: timeout}}.send(t.Context(), newMessage("s", nil, false))
		if strings.Contains(a.reason, "hush") {
			t.Errorf("the reason holds a secret: %s", a.reason)
		}
		return a
	}
	for act, want := range map[string]outcome{
		"202": accepted, "400": refused, "413": refused, "422": refused, "500": failed, "close": failed, "echo": unavailable,
		"302": unavailable, "307": unavailable, "401": unavailable, "404": unavailable, "410": unavailable, "429": unavailable, "502": unavailable, "503": unavailable,
	} {
		a, after := send(act, time.Minute), map[string]time.Duration{"429": 7 * time.Second, "503": time.Hour}[act]
		if a.outcome != want || a.after > after || a.after < after*9/10 {
			t.Errorf("%s gives %+v", act, a)
		}
	}
	if a := send("hang", 50*time.Millisecond); a.outcome != failed || !strings.Contains(a.reason, "within 50ms") {
		t.Errorf("hanging gives %+v", a)
	}
	server.Close()
	if a := send("202", time.Minute); a.outcome != unavailable {
		t.Errorf("a closed port gives %+v", a)
	}
}
