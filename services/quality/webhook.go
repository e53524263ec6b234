package quality

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

const (
	// deliveryTime is how long an event is tried for.
	deliveryTime = 7 * 24 * time.Hour
	// settleTime lets every replica store the answers it gave before it knew of an incident.
	settleTime   = 3 * time.Second
	maxWithdrawn = 1000
)

// webhook delivers each event at least once. Its id is the same on every replica.
type webhook struct {
	q         *quality
	client    *http.Client
	delivered map[string]bool
}

type event struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Text     string          `json:"text"`
	Incident json.RawMessage `json:"incident"`
	// Withdrawn lists answers, earliest first. With More, all later ones are withdrawn too.
	Withdrawn []withdrawn `json:"withdrawn,omitempty"`
	More      bool        `json:"more,omitempty"`
}

type withdrawn struct {
	Table    string    `json:"table"`
	Stage    string    `json:"stage"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until"`
	Declared time.Time `json:"declared"`
}

func newWebhook(q *quality) *webhook {
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // they would turn the POST into a GET
	return &webhook{q: q, client: &http.Client{Timeout: 10 * time.Second, CheckRedirect: noRedirects}, delivered: map[string]bool{}}
}

func (w *webhook) step(ctx context.Context) error {
	for _, i := range w.q.incidents.all() {
		if time.Since(i.GetUpdated().AsTime()) > deliveryTime {
			continue
		}
		types := slices.Compact([]string{"incident." + stateOpen, "incident." + i.GetState()})
		if time.Since(i.GetOpened().AsTime()) > settleTime && i.GetKind() != kindDelay {
			types = append(types, "ready.withdrawn")
		}
		for _, eventType := range types {
			if err := w.deliver(ctx, eventType, i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *webhook) deliver(ctx context.Context, eventType string, i *tidemarkv1.Incident) error {
	e := event{ID: fmt.Sprintf("%s/%d/%s", i.GetId(), micros(i.GetOpened()), eventType), Type: eventType}
	if w.delivered[e.ID] {
		return nil
	}
	done, err := w.q.journal.Delivered(ctx, e.ID)
	if err == nil && eventType == "ready.withdrawn" && !done {
		err = w.listWithdrawn(ctx, &e, i)
		done = len(e.Withdrawn) == 0
	}
	if err == nil && !done {
		e.Text = fmt.Sprintf("%s: %s in %s of source %s: %s", eventType, i.GetKind(), i.GetStage(), i.GetSource(), i.GetDetail())
		if e.Incident, err = JSON.Marshal(i); err == nil {
			err = w.post(ctx, e)
		}
		if err == nil {
			err = w.q.journal.SaveDelivery(ctx, e.ID)
		}
	}
	w.delivered[e.ID] = err == nil
	return err
}

func (w *webhook) listWithdrawn(ctx context.Context, e *event, i *tidemarkv1.Incident) error {
	first := micros(i.GetFirstTime())
	if rule := w.q.cfg.businessTime(audit.NameOf(i)); rule != nil && i.GetKind() != kindLate {
		first -= microsIn(rule.Window)
	}
	declared, err := w.q.declared(ctx, audit.NameOf(i), first, micros(i.GetLastTime()))
	// Answers given after a repair or an acknowledgement stand.
	over := forever
	if i.GetState() != stateOpen {
		over = micros(i.GetUpdated())
	}
	declared = slices.DeleteFunc(declared, func(d journal.Declaration) bool { return !suffers(d.Stage, i) || d.Declared > over })
	e.More = len(declared) > maxWithdrawn
	for _, d := range declared[:min(len(declared), maxWithdrawn)] {
		answer := withdrawn{Table: d.Pattern, Stage: d.Stage, Until: d.Until.Time(), Declared: d.Declared.Time()}
		if d.Since != 0 {
			answer.Since = d.Since.Time()
		}
		e.Withdrawn = append(e.Withdrawn, answer)
	}
	return err
}

func (w *webhook) post(ctx context.Context, e event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.q.cfg.Webhook, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}

// withoutURL keeps the webhook's path, which is often its secret, out of logs.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
