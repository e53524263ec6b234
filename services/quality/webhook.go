package quality

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

const (
	// deliveryTime is how long an event is tried for.
	deliveryTime = 7 * 24 * time.Hour
	// settleTime lets every replica store the answers it gave before it knew of an incident.
	settleTime   = 3 * time.Second
	maxWithdrawn = 1000

	withdrawal = "ready.withdrawn"
)

// announcer delivers each event to the webhook at least once.
type announcer struct {
	q         *quality
	endpoint  webhook.Endpoint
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

func newAnnouncer(q *quality) *announcer {
	return &announcer{q: q, endpoint: webhook.Endpoint{URL: q.cfg.Webhook, Timeout: 10 * time.Second}, delivered: map[string]bool{}}
}

func (w *announcer) step(ctx context.Context) error {
	current := map[string]bool{}
	for _, i := range w.q.incidents.all() {
		age := time.Since(i.GetUpdated().AsTime())
		if age > deliveryTime {
			continue
		}
		types := slices.Compact([]string{"incident." + stateOpen, "incident." + i.GetState()})
		if time.Since(i.GetOpened().AsTime()) > settleTime && mayWithdraw(i) {
			types = append(types, withdrawal)
		}
		for _, eventType := range types {
			key := fmt.Sprintf("%s/%d/%s", i.GetId(), micros(i.GetOpened()), eventType)
			if eventType == withdrawal { // an incident that grows can withdraw more
				key += fmt.Sprint(micros(i.GetFirstTime()), micros(i.GetLastTime()), age > settleTime)
			}
			if current[key] = true; !w.delivered[key] {
				if err := w.deliver(ctx, event{ID: key, Type: eventType}, i); err != nil {
					return err
				}
				w.delivered[key] = true
			}
		}
	}
	w.delivered = current
	return nil
}

// mayWithdraw is false of what is known before any answer passes it. An answer about
// such a period has allowed for the incident, however that grows or is merged later.
func mayWithdraw(i *tidemarkv1.Incident) bool {
	kind := i.GetKind()
	return kind != kindDelay && kind != kindUnlogged && kind != kindPartial && (kind != kindGap || i.GetStage() != stageCapture)
}

func (w *announcer) deliver(ctx context.Context, e event, i *tidemarkv1.Incident) error {
	if e.Type == withdrawal {
		if err := w.listWithdrawn(ctx, &e, i); err != nil || len(e.Withdrawn) == 0 {
			return err
		}
		e.ID = fmt.Sprintf("%s/%x/%s", i.GetId(), xxh3.HashString(fmt.Sprint(e.Withdrawn)), e.Type)
	}
	if done, err := w.q.journal.Delivered(ctx, e.ID); done || err != nil {
		return err
	}
	var err error
	e.Text = fmt.Sprintf("%s: %s in %s of source %s: %s", e.Type, i.GetKind(), i.GetStage(), i.GetSource(), i.GetDetail())
	if e.Incident, err = JSON.Marshal(i); err != nil {
		return err
	}
	if err := w.post(ctx, e); err != nil {
		return err
	}
	return w.q.journal.SaveDelivery(ctx, e.ID)
}

func (w *announcer) listWithdrawn(ctx context.Context, e *event, i *tidemarkv1.Incident) error {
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

func (w *announcer) post(ctx context.Context, e event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return w.endpoint.Post(ctx, e.ID, body)
}
