package gateway

import "example.com/rollcall/gateway/internal/config"

// LoadConfigWithin is [LoadConfig] with a default for limits.memory, in bytes, to which the other
// limits' defaults are scaled. Zero is off. An empty path gives the settings without a file.
func LoadConfigWithin(path string, memory int64) (Config, error) {
	if path == "" {
		return config.DefaultWithin(memory), nil
	}
	return config.LoadWithin(path, memory)
}
