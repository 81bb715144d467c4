//! Gathers what many partitions ask at the same time into one call.

use tokio::sync::{mpsc, oneshot};

use crate::node::Node;
use crate::write_back::setback::Setback;

pub trait Service: Send + 'static {
    type Question: Send + 'static;
    type Answer: Send + 'static;
    /// A call takes no further question once it weighs this much.
    const FULL_WEIGHT: usize = 2000;

    fn weight(_: &Self::Question) -> usize {
        1
    }

    /// One answer for each question, in their order.
    fn serve(
        &mut self,
        questions: &[Self::Question],
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Setback>> + Send;
}

type Asked<S> = (<S as Service>::Question, oneshot::Sender<Result<<S as Service>::Answer, Setback>>);

/// Its queue needs no bound: a partition asks one thing at a time.
pub struct Batcher<S: Service>(mpsc::UnboundedSender<Asked<S>>);

impl<S: Service> Batcher<S> {
    pub fn start(node: &Node, mut service: S) -> Self {
        let (sender, mut queue) = mpsc::unbounded_channel::<Asked<S>>();
        let serving = async move {
            while let Some(first) = queue.recv().await {
                // Partitions that were woken together get to ask together.
                tokio::task::yield_now().await;
                let (mut weight, mut questions, mut askers) = (0, Vec::new(), Vec::new());
                let all = [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok()));
                for (question, asker) in all.filter(|(_, asker)| !asker.is_closed()) {
                    weight += S::weight(&question);
                    questions.push(question);
                    askers.push(asker);
                    if weight >= S::FULL_WEIGHT {
                        break;
                    }
                }
                if questions.is_empty() {
                    continue;
                }
                let answers = service.serve(&questions).await;
                // An asker can then use the memory of its question again.
                drop(questions);
                match answers {
                    Ok(answers) => {
                        askers.into_iter().zip(answers).for_each(|(asker, it)| drop(asker.send(Ok(it))))
                    }
                    Err(setback) => {
                        askers.into_iter().for_each(|asker| drop(asker.send(Err(setback.clone()))))
                    }
                }
            }
        };
        node.tasks.spawn_vital("write-back call", serving).detach();
        Self(sender)
    }

    pub async fn ask(&self, question: S::Question) -> Result<S::Answer, Setback> {
        let (asker, answer) = oneshot::channel();
        let _ = self.0.send((question, asker));
        answer.await.unwrap_or_else(|_| Err(Setback::Passing("the node is stopping".to_owned())))
    }
}
