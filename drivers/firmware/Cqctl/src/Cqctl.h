// The plant's end of cqctl's native protocol (docs/protocol.md). It uses no heap and no timer.
#pragma once

#include <Arduino.h>

// Prints a line and its checksum.
class CqctlLine : private Print {
 public:
  // Adds one measurement. Whole numbers, such as encoder counts, keep every digit.
  template <typename Number>
  void field(const char *name, Number value) {
    label(name);
    print(value);
  }
  void field(const char *name, float value) { field(name, static_cast<double>(value)); }
  void field(const char *name, double value, int decimals = 5) {
    label(name);
    print(value, decimals);
  }

 private:
  friend class Cqctl;
  CqctlLine(Print &port, const char *verb, const char *sequence);
  void label(const char *name);
  void end();
  size_t write(uint8_t byte) override;

  Print &port_;
  uint16_t crc_ = 0xFFFF;
};

struct CqctlAction {
  const char *name;  // as in the config's [action.NAME]
  float safe;        // applied at power-up, and whenever an action expires
};

class Cqctl {
 public:
  static const uint8_t MAX_ACTIONS = 6;
  static const uint8_t MAX_LINE = 160;

  typedef void (*Measure)(CqctlLine &sample);
  typedef void (*Apply)(const float *values);  // in the order of the actions
  typedef void (*Reset)();

  template <size_t Count>
  Cqctl(Stream &port, const CqctlAction (&actions)[Count], Measure measure, Apply apply,
        Reset reset = nullptr)
      : port_(port), actions_(actions), count_(Count), measure_(measure), apply_(apply), reset_(reset) {
    static_assert(Count <= MAX_ACTIONS, "too many actions");
  }

  // Call in setup(), once the outputs are set up. Applies the safe output. On a classic AVR it also starts
  // the hardware watchdog, which restarts the board if poll() is not called for half a second.
  void begin(bool hardwareWatchdog = true);

  // Call on every pass of loop(). An action expires no sooner than the next call.
  void poll();

 private:
  bool unseal();
  void carryOut();
  void hello(const char *sequence);
  void sample(const char *sequence);
  void act(const char *sequence, const char *milliseconds);
  bool applyValues();
  void makeSafe();

  Stream &port_;
  const CqctlAction *actions_;
  uint8_t count_;
  Measure measure_;
  Apply apply_;
  Reset reset_;

  char line_[MAX_LINE + 1];
  uint8_t length_ = 0;  // past MAX_LINE, the line is dropped
  uint32_t samples_ = 0;
  long sampled_ = -1;  // the last sample's sequence number
  uint32_t sampledAt_ = 0;
  bool watched_ = false;  // the hardware watchdog is ours to feed
  bool expiring_ = false;
  uint32_t validFrom_ = 0;
  uint32_t validFor_ = 0;
};
