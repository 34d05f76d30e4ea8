package platform

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
)

func (b *build) kafka(app *App) (k kafka, err error) {
	switch b.env.Spec.Providers.Kafka.Mode {
	case manifest.ModeExisting:
		k.Brokers, err = b.existingBrokers()
	case manifest.ModeStrimzi:
		k.Brokers = b.strimziBrokers(app)
	default:
		return k, b.off("kafka")
	}
	for _, t := range app.Spec.Needs.Topics {
		k.Topics = append(k.Topics, topic{RequestedName: t.Name, Name: b.topicName(t)})
	}
	return k, err
}

// existingBrokers takes brokers from a Secret, and creates no topic in them.
func (b *build) existingBrokers() ([]broker, error) {
	s := b.provided(b.env.Spec.Providers.Kafka.Secret)
	each := broker{CA: s.optional("ca.crt", "cacert"), SecurityProtocol: s.optional("securityProtocol")}
	if user := s.optional("username"); user != "" {
		each.AuthType, each.SecurityProtocol = "sasl", cmp.Or(each.SecurityProtocol, "SASL_SSL")
		each.SASL = &sasl{
			Username: user, Password: s.text("password"), SecurityProtocol: each.SecurityProtocol,
			Mechanism: cmp.Or(s.optional("saslMechanism"), "PLAIN"),
		}
	} else if each.CA != "" {
		each.SecurityProtocol = cmp.Or(each.SecurityProtocol, "SSL")
	}
	each.SecurityProtocol = cmp.Or(each.SecurityProtocol, "PLAINTEXT")

	var brokers []broker
	for _, entry := range strings.FieldsFunc(s.text("brokers", "hostname"), func(r rune) bool { return r == ',' || r == '\n' }) {
		entry = strings.TrimSpace(entry)
		if _, rest, ok := strings.Cut(entry, "://"); ok {
			entry = rest
		}
		host, port, err := net.SplitHostPort(entry)
		if err != nil {
			host, port = strings.Trim(entry, "[]"), ""
		}
		if host != "" {
			each.Hostname, each.Port = host, s.parsePort("brokers", port, s.port(kafkaPort, "port"))
			brokers = append(brokers, each)
		}
	}
	if len(brokers) == 0 {
		s.fail("the key brokers lists no broker")
	}
	return brokers, s.err
}

func (b *build) topicName(t manifest.Topic) string {
	return fit(b.env.Spec.Providers.Kafka.TopicPrefix+t.Name, 249)
}

// topicObject names the object of a topic, whose own name may be no valid one.
func topicObject(topic string) string {
	if len(validation.IsDNS1123Subdomain(topic)) == 0 {
		return topic
	}
	words := strings.FieldsFunc(strings.ToLower(topic), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return fit(strings.Join(append(words, resource.Sum(topic)[:8]), "-"), 253)
}

// topics merges what the Apps ask for, so that each gets at least that.
func (b *build) topics() []topicSpec {
	all := map[string]topicSpec{}
	for _, app := range b.env.Inputs(nil) {
		for _, want := range app.Spec.Needs.Topics {
			if want.Name == "" || b.env.admitTopics(app.Tenant, want) != nil {
				continue // the App says so itself
			}
			t := all[b.topicName(want)]
			t.TopicName = b.topicName(want)
			t.Partitions = max(t.Partitions, cmp.Or(want.Partitions, 3), 1)
			t.Replicas = max(t.Replicas, cmp.Or(want.Replicas, 3), 1)
			t.Config = merged(t.Config)
			for _, key := range slices.Sorted(maps.Keys(want.Config)) {
				value, ok := mergeSetting(key, t.Config[key], want.Config[key])
				t.Config[key] = value
				if !ok {
					b.warnf("topic %s keeps %.60q at %.60q, although the App %s asks for %.60q", t.TopicName, key, value, app.Name, want.Config[key])
				}
			}
			all[t.TopicName] = t
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b topicSpec) int { return strings.Compare(a.TopicName, b.TopicName) })
}

// mergeSetting takes the greater of two numbers. Of other values the first stays.
func mergeSetting(key, have, want string) (value string, ok bool) {
	if have == "" || have == want {
		return want, true
	}
	a, errA := strconv.ParseInt(have, 10, 64)
	b, errB := strconv.ParseInt(want, 10, 64)
	switch {
	case errA != nil || errB != nil:
		return have, false
	case strings.Contains(key, "retention") && min(a, b) == -1:
		return "-1", true // without limit
	}
	return strconv.FormatInt(max(a, b), 10), true
}
