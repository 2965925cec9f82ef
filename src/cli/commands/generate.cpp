#include "api/generate.h"

#include <algorithm>
#include <random>

#include "base/environment.h"
#include "base/json.h"
#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

// What generate and chat share.
class Writer {
 public:
  explicit Writer(Call& call) : text(call), call_(call) {
    call.add("model", "MODEL", "A checkpoint's folder or hub name, or a decoder's .pt2 or .pte", path_).required();
  }

  // Adds the flags that both have, and parses.
  void parse(bool takes_pictures = false) {
    Sampling& sampling = options.sampling;
    std::optional<int64_t> seed;
    text.add_tokenizer_flag();
    text.expect_decoder();
    add_threads(call_, threads_);
    call_.group = "Choosing tokens";
    call_.add("--max-tokens", "N", "The most to generate; the default is until it stops",
              some_count(options.max_tokens));
    call_.add("--temperature", "T", "The default, 0, always takes the likeliest", real(sampling.temperature, 0));
    call_.add("--top-k", "N", "Draw from only this many of the likeliest", integer(sampling.top_k, 0));
    call_.add("--top-p", "P", "Draw from only the likeliest that have this share of the probability",
              real(sampling.top_p, 0));
    call_.add("--seed", "N", "For the draws; the default is a new one each time", some_count(seed));
    call_.add("--stop", "1,2,3", "The tokens that end the text, in place of the model's own; '' is none",
              [&](const std::string& list) { options.stop_tokens = token_list(list); });
    add_options(call_, load_options(compile_.load));
    add_options(call_, quantize_options(compile_.quantize));
    if (takes_pictures) add_options(call_, sample_options(compile_.load.samples));
    call_.parse();

    finish_options(call_, compile_);
    if (sampling.top_p == 0 || sampling.top_p > 1) throw UsageError{"--top-p takes a number above 0, up to 1"};
    if (sampling.temperature == 0 && (sampling.top_k != 0 || sampling.top_p != 1))
      throw UsageError{"--top-k and --top-p need a --temperature above 0"};
    sampling.seed = seed ? *seed : std::random_device()();
  }

  // The tokenizer comes first, as it is quicker to refuse.
  Generator load(bool wants_text) {
    const std::string path = text.prepare(path_, compile_);
    has_text_ = wants_text || text.has_tokenizer_flag();
    if (has_text_) text.open();
    Generator generator(path, compile_, threads_);
    if (has_text_ && !options.stop_tokens && generator.stop_tokens().empty()) options.stop_tokens = text.open();
    return generator;
  }

  // Prints the text, or failing a tokenizer the tokens, as they come. Returns the text.
  std::string write(Generator& generator, const std::vector<int64_t>& prompt) {
    Console console = call_.console;
    console.quiet = false;  // The text is all that it makes.
    std::string all;
    const auto show = [&](const std::string& piece) {
      all += piece;
      if (!console.json) console.print(piece);
    };
    const Generation result = generator.generate(prompt, options, [&](int64_t token) {
      show(has_text_ ? text.piece(token) : fmt::format("{}{}", all.empty() ? "" : ",", token));
      return true;
    });
    if (has_text_) show(text.piece(std::nullopt));
    JsonValue facts = JsonValue::parse(result.json());
    if (has_text_ && console.json) facts["text"] = JsonValue::parse(text.json());
    console.print((console.json ? json_text(facts) : "") + '\n');
    if (result.end == Generation::End::context)
      console.tell(fmt::format("warning: the text was cut short, as the context of {} is full\n", generator.context()));
    return all;
  }

  Text text;
  GenerateOptions options;

 private:
  Call& call_;
  std::string path_;
  CompileOptions compile_;
  int threads_ = 0;
  bool has_text_ = false;
};

Status generate_command(Call& call) {
  Writer writer(call);
  std::optional<std::string> words;
  std::optional<std::vector<int64_t>> tokens;
  call.add("text", "TEXT", "The text to continue", [&](const std::string& text) { words = text; });
  call.add("--tokens", "1,2,3", "The tokens to continue, which need no Python",
           [&](const std::string& list) { tokens = token_list(list); });
  writer.parse();

  if (words.has_value() == tokens.has_value()) throw UsageError{"give either a text or --tokens"};
  Generator generator = writer.load(words.has_value());
  if (words) {
    tokens = writer.text.encode(*words);
  } else if (writer.text.has_tokenizer_flag()) {
    generator.start(*tokens);  // It refuses those that the tokenizer could not take.
    writer.text.follow(*tokens);
  }
  writer.write(generator, *tokens);
  return done;
}

Status chat_command(Call& call) {
  Writer writer(call);
  std::optional<std::string> system;
  std::vector<std::string> pictures;
  call.add("--system", "TEXT", "The system's message", [&](const std::string& text) { system = text; });
  call.add("--image", "FILE", "A JPEG or PNG file for the first message; a line of /image FILE adds one to the next",
           [&](const std::string& path) { pictures.push_back(path); })
      .takes(Flag::repeated);
  writer.parse(/*takes_pictures=*/true);

  const bool has_own_stops = writer.options.stop_tokens.has_value();
  Generator generator = writer.load(true);
  Text& text = writer.text;
  if (!has_own_stops) {
    std::vector<int64_t> stops = writer.options.stop_tokens.value_or(generator.stop_tokens());
    for (const int64_t token : text.end_of_turn())
      if (token < generator.vocabulary()) stops.push_back(token);
    writer.options.stop_tokens = stops;
  }
  if (system) text.add_message("system", *system);
  const auto attach = [&](const std::string& path) {
    text.add_picture(generator.add_picture(path, text.tokenizer_folder()));
  };
  std::ranges::for_each(pictures, attach);
  // What is kept free for an answer, as long as there is something earlier to forget.
  const int64_t room = std::min(generator.context() / 4, writer.options.max_tokens.value_or(INT64_MAX));
  const bool prompts = stdin_is_terminal() && !call.console.quiet;
  if (prompts) call.console.tell("Each line is a message. Ctrl-D ends the chat.\n");
  for (;; ++writer.options.sampling.seed) {
    if (prompts) call.console.tell("\n> ");
    const std::optional<std::string> line = read_line();
    if (!line) break;
    if (line->empty()) continue;
    if (constexpr std::string_view command = "/image "; line->starts_with(command)) {
      try {
        attach(line->substr(command.size()));
      } catch (const Error& error) {
        // A slip of the hand is no reason to end a conversation.
        if (!stdin_is_terminal()) throw;
        call.console.tell(fmt::format("warning: {}\n", printable(error.message)));
      }
      continue;
    }
    if (std::ssize(text.encode(*line)) >= generator.context()) {
      call.console.tell(fmt::format("warning: that message is left out, as it does not fit the context of {}\n",
                                    generator.context()));
      continue;
    }
    text.add_message("user", *line);
    std::vector<int64_t> prompt = text.chat_prompt();
    for (; std::ssize(prompt) + room >= generator.context() && text.drop_exchange(); prompt = text.chat_prompt())
      call.console.tell("warning: the context is nearly full, so the earliest exchange is forgotten\n");
    text.add_message("assistant", writer.write(generator, prompt));
  }
  if (prompts) call.console.tell("\n");
  return done;
}

const Command generate_entry{
    6,
    "generate",
    "Continue a text with a language model",
    generate_command,
    {{"Llama-3.2-1B 'Once upon a time' --quantize 8da4w --max-tokens 100", "Continue a text, with 4-bit weights"},
     {"model.pte --tokens 1,2,3 --temperature 0.8 --top-p 0.95 --seed 7", "Draw tokens from a program"}}};

const Command chat_entry{
    6,
    "chat",
    "Talk with a language model, a line at a time",
    chat_command,
    {{"SmolLM2-135M-Instruct --system 'Be brief.'", "Talk with a checkpoint"},
     {"SmolVLM-256M-Instruct --image photo.jpg", "Ask about a picture"},
     {"model.pte --tokenizer SmolLM2-135M-Instruct", "Talk with the program that was compiled from it"}}};

}  // namespace
}  // namespace ptec::cli
