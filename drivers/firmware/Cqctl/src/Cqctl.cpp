#include "Cqctl.h"

// The classic AVRs. Newer ones, as on the Nano Every, have another watchdog and no such register.
#ifdef MCUSR
#include <avr/wdt.h>

// After it has fired, the watchdog stays on with its shortest period, and would fire again during setup().
static void stopWatchdog() __attribute__((naked, used, section(".init3")));
static void stopWatchdog() {
  MCUSR = 0;
  wdt_disable();
}

// A board with USB of its own, such as a Leonardo, starts an upload by letting a 120 ms watchdog fire.
static bool uploadIsDue() {
#ifdef USBCON
  return (WDTCSR & (_BV(WDP3) | _BV(WDP2) | _BV(WDP1) | _BV(WDP0))) == WDTO_120MS;
#else
  return false;
#endif
}
#endif

static const uint8_t SEAL_LENGTH = 5;  // *XXXX

// CRC-16/CCITT-FALSE, without a table.
static uint16_t addToCrc(uint16_t crc, uint8_t byte) {
  uint8_t x = (crc >> 8) ^ byte;
  x ^= x >> 4;
  return (crc << 8) ^ (static_cast<uint16_t>(x) << 12) ^ (static_cast<uint16_t>(x) << 5) ^ x;
}

// The next word of the line, or "" when there is none.
static const char *nextWord(char *line = nullptr) {
  const char *word = strtok(line, " ");
  return word ? word : "";
}

CqctlLine::CqctlLine(Print &port, const char *verb, const char *sequence) : port_(port) {
  print(verb);
  print(' ');
  print(sequence);
}

void CqctlLine::label(const char *name) {
  print(' ');
  print(name);
  print('=');
}

void CqctlLine::end() {
  port_.print('*');
  for (int8_t shift = 12; shift >= 0; shift -= 4) port_.print((crc_ >> shift) & 0xF, HEX);
  port_.print('\n');
}

size_t CqctlLine::write(uint8_t byte) {
  crc_ = addToCrc(crc_, byte);
  return port_.write(byte);
}

void Cqctl::begin(bool hardwareWatchdog) {
  makeSafe();
  watched_ = hardwareWatchdog;
#ifdef MCUSR
  if (watched_) wdt_enable(WDTO_500MS);
#endif
}

void Cqctl::poll() {
#ifdef MCUSR
  if (watched_ && !uploadIsDue()) wdt_reset();
#endif
  // Differences of unsigned times stay right when millis() wraps.
  if (expiring_ && millis() - validFrom_ >= validFor_) makeSafe();
  // Only what is here now, so that endless input cannot keep an action from expiring.
  for (int waiting = port_.available(); waiting > 0; waiting--) {
    char next = port_.read();
    if (next == '\n' || next == '\r') {
      if (unseal()) carryOut();
      length_ = 0;
    } else if (length_ <= MAX_LINE) {
      line_[length_++] = next;
    }
  }
}

bool Cqctl::unseal() {
  if (length_ <= SEAL_LENGTH || length_ > MAX_LINE) return false;
  uint8_t star = length_ - SEAL_LENGTH;
  uint16_t crc = 0xFFFF;
  for (uint8_t i = 0; i < star; i++) crc = addToCrc(crc, line_[i]);
  line_[length_] = '\0';
  if (line_[star] != '*' || strtoul(line_ + star + 1, nullptr, 16) != crc) return false;
  line_[star] = '\0';
  return true;
}

void Cqctl::carryOut() {
  const char *verb = nextWord(line_);
  if (!strcmp(verb, "get")) {
    sample(nextWord());
  } else if (!strcmp(verb, "act")) {
    const char *sequence = nextWord();
    act(sequence, nextWord());
  } else if (!strcmp(verb, "safe")) {
    expiring_ = false;
    if (!applyValues()) makeSafe();
  } else if (!strcmp(verb, "hello")) {
    hello(nextWord());
  } else if (!strcmp(verb, "reset") && reset_) {
    makeSafe();
    reset_();
  }
}

void Cqctl::hello(const char *sequence) {
  CqctlLine line(port_, "plant", sequence);
  line.label("actions");
  for (uint8_t i = 0; i < count_; i++) {
    if (i) line.print(',');
    line.print(actions_[i].name);
  }
  line.field("can", reset_ ? "act,reset" : "act");
  line.end();
}

void Cqctl::sample(const char *sequence) {
  sampled_ = atol(sequence);
  sampledAt_ = millis();
  CqctlLine line(port_, "sample", sequence);
  line.print(' ');
  line.print(++samples_);
  measure_(line);
  line.end();
}

void Cqctl::act(const char *sequence, const char *milliseconds) {
  uint32_t validFor = strtoul(milliseconds, nullptr, 10);
  if (atol(sequence) != sampled_ || millis() - sampledAt_ >= validFor || !applyValues()) return;
  expiring_ = true;
  validFrom_ = sampledAt_;
  validFor_ = validFor;
}

// Applies the rest of the line, if it gives every action a finite value.
bool Cqctl::applyValues() {
  float values[MAX_ACTIONS];
  for (uint8_t i = 0; i < count_; i++) values[i] = NAN;
  for (const char *word = nextWord(); *word; word = nextWord()) {
    for (uint8_t i = 0; i < count_; i++) {
      size_t length = strlen(actions_[i].name);
      if (!strncmp(word, actions_[i].name, length) && word[length] == '=') values[i] = atof(word + length + 1);
    }
  }
  for (uint8_t i = 0; i < count_; i++) {
    if (!isfinite(values[i])) return false;
  }
  apply_(values);
  return true;
}

void Cqctl::makeSafe() {
  float values[MAX_ACTIONS];
  for (uint8_t i = 0; i < count_; i++) values[i] = actions_[i].safe;
  expiring_ = false;
  apply_(values);
}
